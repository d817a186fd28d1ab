package authn

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestReload(t *testing.T) {
	const first = "a,alice,1\nb,bob,2"
	for name, c := range map[string]struct {
		text            string
		renamed, absent bool
		want, why       string
	}{
		"one added":            {text: first + "\nc,carol,3\n", want: "a b c"},
		"the first removed":    {text: "b,bob,2", want: "b"},
		"the last removed":     {text: "a,alice,1\r\n", want: "a"},
		"all removed":          {text: "# nobody\n", want: ""},
		"renamed, no break":    {text: "c,carol,3", renamed: true, want: "c"},
		"cut within a group":   {text: "a,alice,1,admins", want: "a b", why: "no line break"},
		"emptied":              {text: "", want: "a b", why: "is empty"},
		"malformed":            {text: "c,carol,3\nd;dan;4\n", want: "a b", why: "line 2"},
		"renamed, a bad quote": {text: `c,carol,3,"dev`, renamed: true, want: "a b", why: "line 1"},
		"removed":              {absent: true, want: "a b", why: "no such file"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "tokens.csv")
			write := func(path, text string) { testkit.Must(t, os.WriteFile(path, []byte(text), 0o600)) }
			write(path, first)
			f, err := openTokenFile(path)
			testkit.Must(t, err)
			look := func() (tokens string, err error) {
				_, err = f.reload()
				return strings.Join(slices.Sorted(maps.Keys(*f.tokens.Load())), " "), err
			}
			switch {
			case c.absent:
				testkit.Must(t, os.Remove(path))
			case c.renamed:
				write(path+".new", c.text)
				testkit.Must(t, os.Rename(path+".new", path))
			default:
				write(path, c.text)
			}

			got, _ := look()
			testkit.Equal(t, "the tokens at the first look", "a b", got)
			got, err = look()
			testkit.Equal(t, "the tokens", c.want, got)
			if (err == nil) != (c.why == "") || err != nil && !strings.Contains(err.Error(), c.why) {
				t.Errorf("got the error %v, want %q", err, c.why)
			}

			write(path, "z,zoe,9\n")
			_, _ = look()
			got, err = look()
			testkit.Must(t, err)
			testkit.Equal(t, "the tokens of the next file", "z", got)
		})
	}
}
