package main

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

const (
	whoWidth  = len(sidecarName)
	textWidth = 68
)

// timeline prints who sees what, and how long after the start of the scene.
type timeline struct {
	mu    sync.Mutex
	start time.Time
}

func (t *timeline) scene(title string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.start = time.Now()
	fmt.Printf("\n%s\n%s\n", title, strings.Repeat("-", len(title)))
}

func (t *timeline) say(who, format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	margin := fmt.Sprintf("%5.2fs  %-*s  ", time.Since(t.start).Seconds(), whoWidth, who)
	for _, line := range wrap(fmt.Sprintf(format, args...)) {
		fmt.Println(margin + line)
		margin = strings.Repeat(" ", len(margin))
	}
}

func wrap(text string) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < textWidth {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
