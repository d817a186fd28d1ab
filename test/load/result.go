package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// series has one value for each round.
type series []float64

// quantile interpolates between the two nearest values.
func (s series) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	position := q * float64(len(s)-1)
	below := int(position)
	above := min(below+1, len(s)-1)
	return sorted[below] + (position-float64(below))*(sorted[above]-sorted[below])
}

func (s series) median() float64 { return s.quantile(0.5) }

// result is one line of the table.
type result struct {
	work string
	// clients is how many writes were made at once, in a row that counts writes.
	clients int
	unit    string
	// samples are ours, and those of the peer if there is one.
	samples [2]series
	errors  int
	note    string
}

// ratios divides each of our rounds by the peer's round next to it.
func (r *result) ratios() series {
	var ratios series
	for i, peer := range r.samples[1] {
		ratios = append(ratios, r.samples[0][i]/peer)
	}
	return ratios
}

func printTable(w io.Writer, results []*result) {
	fmt.Fprintln(w, "| Work | Ours | Other | Ratio (quartiles) | Errors | |\n|---|--:|--:|--:|--:|---|")
	for _, r := range results {
		work, ratio := r.work, ""
		if r.clients > 0 {
			work += fmt.Sprintf(", %d at once", r.clients)
		}
		if ratios := r.ratios(); len(ratios) > 1 {
			ratio = fmt.Sprintf("%.2f (%.2f–%.2f)", ratios.median(), ratios.quantile(0.25), ratios.quantile(0.75))
		} else if len(ratios) == 1 && r.samples[1][0] != 0 {
			ratio = fmt.Sprintf("%.2f", ratios[0])
		}
		fmt.Fprintf(w, "| %s |\n", strings.Join([]string{
			work, figure(r.samples[0], r.unit), figure(r.samples[1], r.unit), ratio, strconv.Itoa(r.errors), r.note,
		}, " | "))
	}
}

// figure gives the median, and half the distance between the quartiles as a share of it.
func figure(s series, unit string) string {
	if len(s) == 0 {
		return ""
	}
	text := number(s.median()) + unit
	if len(s) > 1 && s.median() != 0 {
		text += fmt.Sprintf(" ±%.0f%%", 50*(s.quantile(0.75)-s.quantile(0.25))/s.median())
	}
	return text
}

func number(value float64) string {
	if value < 100 {
		return fmt.Sprintf("%.1f", value)
	}
	text := fmt.Sprintf("%.0f", value)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
