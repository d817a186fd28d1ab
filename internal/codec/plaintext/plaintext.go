// Package plaintext keeps users' text harmless on its way into headers, logs and terminals.
package plaintext

import (
	"strings"
	"unicode"
)

const ellipsis = "…"

// Line replaces each control character and bidirectional override in text with a space.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, text)
}

// Cut returns Line(text), shortened to at most limit bytes.
func Cut(text string, limit int) string {
	text = Line(text)
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
