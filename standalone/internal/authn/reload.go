package authn

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

const reloadEvery = 500 * time.Millisecond

// tokenFile authenticates by the last good content of a file.
type tokenFile struct {
	path   string
	tokens atomic.Pointer[Tokens]
	// loaded is the text that the tokens come from, and last is the latest look at the file.
	loaded string
	last   sighting
}

type sighting struct {
	text string
	info fs.FileInfo
	// rewritten says that this very file has had other content, so it did not arrive all at once.
	rewritten bool
}

func (u *Users) addTokenFile(ctx context.Context, path string) error {
	f, err := openTokenFile(path)
	if err != nil {
		return err
	}
	u.tokens = append(u.tokens, f)
	if f.last.info.Mode().IsRegular() { // A pipe can be read only once.
		go f.follow(ctx)
	}
	return nil
}

func openTokenFile(path string) (*tokenFile, error) {
	first, err := look(path)
	if err != nil {
		return nil, err
	}
	tokens, err := parseTokens(strings.NewReader(first.text))
	if err != nil {
		return nil, err
	}
	f := &tokenFile{path: path, loaded: first.text, last: first}
	f.tokens.Store(&tokens)
	return f, nil
}

func (f *tokenFile) AuthenticateToken(_ context.Context, token string) (*authenticator.Response, bool, error) {
	if u := (*f.tokens.Load())[token]; u != nil {
		return &authenticator.Response{User: u}, true, nil
	}
	return nil, false, nil
}

// follow polls, which also sees a link that is moved, as in a mounted Secret.
func (f *tokenFile) follow(ctx context.Context) {
	logger := klog.FromContext(ctx).WithValues("path", f.path)
	var reported string
	wait.UntilWithContext(ctx, func(context.Context) {
		switch changed, err := f.reload(); {
		case err == nil:
			if reported = ""; changed {
				logger.Info("Reloaded the token file", "tokens", len(*f.tokens.Load()))
			}
		case err.Error() != reported:
			reported = err.Error()
			logger.Error(err, "Cannot reload the token file; its earlier users stay in force")
		}
	}, reloadEvery)
}

// reload takes new content once it has seen it twice in a row.
//
// A writer that stalls at the end of a line cannot be told from one who has removed the users below it.
// Those users are then out until the writer goes on, since ignoring a removal would be worse.
func (f *tokenFile) reload() (changed bool, _ error) {
	now, err := look(f.path)
	if err != nil {
		return false, err
	}
	settled := now.text == f.last.text
	now.rewritten = os.SameFile(now.info, f.last.info) && (f.last.rewritten || !settled)
	f.last = now
	if !settled || now.text == f.loaded {
		return false, nil
	}
	lastLine := strings.TrimSpace(now.text[strings.LastIndex(now.text, "\n")+1:])
	wasWhole := func(line string) bool { return strings.TrimSpace(line) == lastLine }
	switch {
	case strings.TrimSpace(now.text) == "":
		return false, errors.New("the file is empty, as if it were half-written; to remove every user, leave a comment in it")
	case now.rewritten && lastLine != "" && !slices.ContainsFunc(strings.Split(f.loaded, "\n"), wasWhole):
		// Half of a group's name may be the name of another.
		return false, errors.New("the last line has no line break, as if it were half-written; if it is whole, add one")
	}
	tokens, err := parseLines(now.text)
	if err != nil {
		return false, err
	}
	f.loaded = now.text
	f.tokens.Store(&tokens)
	return true, nil
}

func look(path string) (sighting, error) {
	file, err := os.Open(path)
	if err != nil {
		return sighting{}, err
	}
	defer file.Close()
	info, statErr := file.Stat()
	text, err := io.ReadAll(manifest.Text(file))
	return sighting{text: string(text), info: info}, errors.Join(statErr, err)
}
