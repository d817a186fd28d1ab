package kubectl

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

const (
	eraseLine        = "\r\x1b[K"
	minTerminalWidth = 20
)

// progress shows what an object waits for: on a terminal in one line that
// counts down, and elsewhere in a line for each change.
type progress struct {
	w io.Writer
	// width is 0 unless w is a terminal.
	width int
	last  string
	// prefix names the object, where several share w.
	prefix string
}

func newProgress(w io.Writer) *progress {
	p := &progress{w: w}
	if file, ok := w.(*os.File); ok {
		p.width, _, _ = term.GetSize(int(file.Fd())) // fails for what is no terminal
	}
	return p
}

func (p *progress) show(s summary, now time.Time) {
	if s.State == nil && s.Change == nil {
		return // nothing is known of it yet
	}
	line := p.prefix + strings.TrimSuffix(fmt.Sprintf("Waiting for %s (time left: %s): %s", s.step(), s.timeLeft(now), s.Message), ": ")
	if p.width >= minTerminalWidth {
		// A line that wraps could not be erased. No character is wider than its bytes are many.
		_, _ = fmt.Fprint(p.w, eraseLine, plaintext.Cut(line, p.width-1))
	} else if state := s.step() + s.Message; state != p.last {
		p.last = state
		printLine(p.w, "%s", line)
	}
}

func (p *progress) clear() {
	if p.width >= minTerminalWidth {
		_, _ = fmt.Fprint(p.w, eraseLine)
	}
}
