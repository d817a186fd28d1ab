package kubectl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// Everything that the commands print goes through this file, which keeps other
// people's control codes from the terminal.

// format is the value of --output. Empty means text for people.
type format string

const (
	formatJSON = "json"
	formatYAML = "yaml"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "string" }

func (f *format) Set(value string) error {
	if value != formatJSON && value != formatYAML {
		return errors.New("the formats are json and yaml")
	}
	*f = format(value)
	return nil
}

// printData writes one JSON or YAML document.
func printData[T any](w io.Writer, f format, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	// JSON escapes the ASCII control codes, but not the others.
	encoded = []byte(plaintext.Line(string(encoded)))
	if f == formatYAML {
		if encoded, err = yaml.JSONToYAML(encoded); err != nil {
			return err
		}
		_, err = fmt.Fprintf(w, "---\n%s", encoded)
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, encoded, "", "    "); err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, indented.String())
	return err
}

// escapedYAML spells out the control codes that printData makes spaces, so that a diff shows one that has taken a space's place.
func escapedYAML[T any](value T) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var escaped []byte
	for _, r := range string(encoded) {
		if text := string(r); plaintext.Line(text) == text {
			escaped = append(escaped, text...)
		} else {
			escaped = fmt.Appendf(escaped, `<U+%04X>`, r)
		}
	}
	return yaml.JSONToYAML(escaped)
}

func printLine(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, plaintext.Line(fmt.Sprintf(format, args...)))
}

// printRow writes cells to a tabwriter.
func printRow(w io.Writer, cells ...string) {
	for i, cell := range cells {
		// 0xff, which is no UTF-8 and so is replaced, is the tabwriter's escape.
		cells[i] = plaintext.Line(cell)
	}
	_, _ = fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// warningPrinter prints the server's warnings as kubectl does.
type warningPrinter struct{ w io.Writer }

func (p warningPrinter) HandleWarningHeader(_ int, _, text string) {
	printLine(p.w, "Warning: %s", text)
}

// moment is a time in the past, and its age.
func moment(t, now time.Time) string {
	return fmt.Sprintf("%s (%s ago)", t.UTC().Format(time.RFC3339), span(now.Sub(t)))
}

func timeUntil(deadline, now time.Time) string {
	if !now.Before(deadline) {
		return "overdue"
	}
	return span(deadline.Sub(now))
}

// span is a length of time as kubectl writes an age. Clocks differ, so it may be negative.
func span(d time.Duration) string {
	return duration.HumanDuration(max(d, 0))
}
