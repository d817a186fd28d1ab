package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
)

// drawChart returns an SVG with one bar for each comparison of rates.
func drawChart(results []*result) []byte {
	const width, left, right, top, step = 820, 370, 50, 44, 24
	results = slices.DeleteFunc(slices.Clone(results), func(r *result) bool { return r.clients == 0 })
	most := 1.0
	for _, r := range results {
		most = max(most, math.Ceil(2*r.ratios().quantile(0.75))/2)
	}
	x := func(ratio float64) float64 { return left + ratio/most*(width-left-right) }
	bottom := top + step*len(results)

	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-size="14" font-weight="bold">Our writes a second, as a multiple of the other server's (median and quartiles)</text>
`, width, bottom+30)
	for tick := 0.0; tick <= most; tick += 0.5 {
		fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%g×</text>`+"\n", x(tick), top, bottom, bottom+18, tick)
	}
	for i, r := range results {
		ratios, y, colour := r.ratios(), top+step*i+step/2, "#326ce5"
		if r.clients == 1 {
			colour = "#a3bdf3"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s, %d at once</text>`, left-8, y+4, html.EscapeString(r.work), r.clients)
		fmt.Fprintf(&svg, `<path d="M%d %dH%.1f" stroke="%s" stroke-width="16"/>`, left, y, x(ratios.median()), colour)
		fmt.Fprintf(&svg, `<path d="M%.1f %dH%.1f" stroke="#222"/>`, x(ratios.quantile(0.25)), y, x(ratios.quantile(0.75)))
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%.2f</text>`+"\n", x(max(1, ratios.quantile(0.75)))+6, y+4, ratios.median())
	}
	fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="#222" stroke-dasharray="3"/>`+"\n</svg>\n", x(1), top, bottom)
	return svg.Bytes()
}
