package main

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// charted is the figure that the chart shows for a workload.
var charted = map[string]metric{"noop": rate, "enqueue-many": rate, "enqueue-one": rate, "delayed": rate, "mixed": rate, "latency": medianWait, "scaling": rate}

// chart draws a panel of bars for each charted workload, each to its own scale from zero.
func chart(chosen []workload, r results) string {
	const width, margin, barsAt, longestBar, line = 760, 16, 310, 360, 22
	var body strings.Builder
	text := func(x, y int, attributes, content string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, attributes, html.EscapeString(content))
	}
	y := 0
	for _, w := range chosen {
		m := charted[w.name]
		value := func(e entrant) float64 { return r.median(row{w.name, e}, m) }
		entrants := slices.DeleteFunc(slices.Clone(w.entrants), func(e entrant) bool { return r.values(row{w.name, e}, m) == nil })
		if len(entrants) == 0 {
			continue
		}
		largest := value(slices.MaxFunc(entrants, func(a, b entrant) int { return cmp.Compare(value(a), value(b)) }))
		better := "less is better"
		if m.higherIsBetter() {
			better = "more is better"
		}
		y += line + margin/2
		text(margin, y, `font-weight="bold"`, w.heading)
		text(width-margin, y, `text-anchor="end" fill="#59636e"`, string(m)+"; "+better)
		for _, e := range entrants {
			y += line
			colour, length := "#9aa4af", max(int(longestBar*value(e)/largest), 1)
			if e.system == shareqSystem {
				colour = "#0969da"
			}
			text(barsAt-8, y, `text-anchor="end"`, e.title())
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"15\" fill=\"%s\"/>\n", barsAt, y-12, length, colour)
			text(barsAt+length+6, y, `text-anchor="start"`, number(value(e)))
		}
		y += margin / 2
	}
	y += line
	text(margin, y, `fill="#59636e"`, "Measured on "+hardware()+", shared by servers and workers.")
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>shareq beside other job queues</title>
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
%[3]s</svg>
`, width, y+margin, &body)
}
