package catalog

import (
	"slices"
	"strings"
	"unicode"
)

// meantFor returns the name of which an unknown one is a former form or a misspelling, or "".
func meantFor(unknown string, names []string) string {
	if current := Find(unknown).Name; slices.Contains(names, current) {
		return current
	}
	best, least := "", 3
	for _, name := range names {
		// A short name is within an edit or two of names that have nothing to do with it.
		if edits := distance(folded(unknown), folded(name)); edits < least && edits <= len(name)/4 {
			best, least = name, edits
		}
	}
	return best
}

// folded drops case, punctuation, and the ending that the kind of a plugin's configuration has.
func folded(name string) []rune {
	return slices.DeleteFunc([]rune(strings.TrimSuffix(strings.ToLower(name), "configuration")), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
}

// distance returns the least number of insertions, deletions and replacements that turn a into b.
func distance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0]++
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
