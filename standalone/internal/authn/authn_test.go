package authn

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTokenFilesAsPeopleSaveThem(t *testing.T) {
	want := Tokens{
		"t1": {Name: "alice", UID: "1", Groups: []string{"dev", "ops"}},
		"t2": {Name: "bob", UID: "2"},
	}
	const clean = "t1,alice,1,\"dev,ops\"\nt2,bob,2\n"
	for name, text := range map[string]string{
		"clean":          clean,
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":            "\ufeff" + clean,
		"UTF-16":         "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"no last break":  strings.TrimSpace(clean),
		"comments":       "# the \"team\"\n\n" + clean + "  # t3,carol,3\n \n\t# the \"others\n",
		"spaces":         " t1 , alice , 1 , \"dev, ops\"\nt2,\tbob, 2 \n",
		"padded columns": "t1,alice,1,\"dev,ops\",\nt2,bob,2,,\n,,,,\n",
		"all quoted":     `"t1","alice","1","dev,ops"` + "\n" + `"t2","bob","2",""`,
		"header":         "Token,User,UID,Groups\n" + clean,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := parseTokens(strings.NewReader(text))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestBadTokenFiles(t *testing.T) {
	for text, want := range map[string]string{
		"secret,alice":                 "line 1: want token,user,uid",
		"secret;alice;1":               "line 1: want token,user,uid",
		"\n,alice,1":                   "line 2: want token,user,uid",
		"secret,alice,1,dev,ops":       "line 1: more than four columns",
		"secret word,alice,1":          "line 1: a token cannot hold white space",
		"secret,alice,1\nsecret,bob,2": `line 2: the token is already that of user "alice"`,
		"secret,alice,1,\"dev":         "line 1",
		"secret,alice,1\rb,bob,2\r":    "line 1: a carriage return",
		"secret;alice;1;a,b,c":         "line 1: a token cannot hold",

		"":                        "holds no user",
		"\ufeff\r\n":              "holds no user",
		"# secret,alice,1\n":      "holds no user",
		"token,user,uid,groups\n": "holds no user",

		"# a\nsecret,alice,1,approvers # on call": "line 2: a comment needs a line of its own",
		"secret,alice,1,approvers# on call":       "line 1: a comment needs",
		"secret,alice,1,approvers\t#night":        "line 1: a comment needs",
		"secret,alice,1,approvers // on call":     "line 1: a comment needs",
		"secret,alice,1,dev # nights, weekends":   "line 1: a comment needs",
		"secret,alice,1 # on call":                "line 1: a comment needs",
		"secret,alice,1,#night":                   "line 1: a comment needs",
		`secret,alice,1,"dev,ops" # on call`:      "a comment needs",

		"a,alice,1,\"dev\nsecret,bob,2,ops\"": "line 1: double quotes must enclose a whole column",
		"secret,alice,1,'dev'":                "line 1: use straight double quotes",
		"secret,alice,1,“dev,ops”":            "line 1: use straight double quotes",
		"a,alice,1\n\ufeffsecret,bob,2":       "line 2: the character U+FEFF",
		"secret,ren\xe9,1":                    "line 1: the character U+FFFD",
		"a,bob,2\ntoken,alice,1":              `line 2: "token" is a column's name`,
	} {
		_, err := parseTokens(strings.NewReader(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want an error with %q and without the token", text, err, want)
		}
	}
}

func TestNamesThatResembleComments(t *testing.T) {
	got, err := parseTokens(strings.NewReader("t#1,https://example.com#alice,1,c#\n" + `t2,bob,2, "team #1,#ops"`))
	if err != nil {
		t.Fatal(err)
	}
	want := Tokens{
		"t#1": {Name: "https://example.com#alice", UID: "1", Groups: []string{"c#"}},
		"t2":  {Name: "bob", UID: "2", Groups: []string{"team #1", "#ops"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
