package manifest

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func TestDecode(t *testing.T) {
	type settings struct {
		Path  string   `json:"path"`
		Names []string `json:"names"`
	}
	const clean = "path: a/é\nnames:\n- x\n- \"007\"\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct{ text, wantErr string }{
		"clean":             {text: clean},
		"CRLF":              {text: strings.ReplaceAll(clean, "\n", "\r\n")},
		"BOM":               {text: "\ufeff" + clean},
		"UTF-16":            {text: utf16},
		"empty documents":   {text: "# top\n---\n---\n" + clean + "--- # end\n# nothing\n"},
		"directive":         {text: "%YAML 1.1\n---\n" + clean},
		"text after ---":    {text: "--- {path: a/é, names: [x, '007']}\n"},
		"two documents, CR": {text: strings.ReplaceAll(clean+"---\n"+clean, "\n", "\r"), wantErr: "found 2 documents"},
		"JSON":              {text: "\ufeff{\r\n\t\"path\": \"a/\\u00e9\",\r\n\t\"names\": [\"x\", \"007\"]\r\n}"},
		"unknown field":     {text: clean + "nmaes: []\n", wantErr: `unknown field "nmaes"`},
		"wrong case":        {text: "Path: a\n", wantErr: `unknown field "Path"`},
		"missing separator": {text: clean + clean, wantErr: `key "path" already set`},
		"two documents":     {text: clean + "---\n" + clean, wantErr: "found 2 documents"},
		"joined JSON":       {text: "{}\n{}\n", wantErr: "found 2 documents"},
		"repeated JSON key": {text: `{"path": "a", "path": "b"}`, wantErr: `duplicate field "path"`},
		"nested repeat":     {text: "names:\n- a: 1\n  a: 2\n", wantErr: `line 3: key "a" already set on line 2`},
		"merge key":         {text: "<<: {path: other, names: [x, '007']}\npath: a/é\n"},
		"tab":               {text: "names:\n\t- x\n", wantErr: "line 2"},
	} {
		t.Run(name, func(t *testing.T) {
			var got settings
			err := Decode(strings.NewReader(tc.text), &got)
			if tc.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), tc.wantErr) {
					t.Fatalf("got error %v, want one with %q", err, tc.wantErr)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(settings{Path: "a/é", Names: []string{"x", "007"}}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDocumentsOfJSON(t *testing.T) {
	const first, second = `{"smile": "\ud83d\ude00"}`, `{"large": 18446744073709551616}`
	got, err := Documents(strings.NewReader(first + "\r\n" + second + "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([][]byte{[]byte(first), []byte(second)}, got); diff != "" {
		t.Error(diff)
	}
}
