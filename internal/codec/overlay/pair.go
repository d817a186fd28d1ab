package overlay

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
)

const (
	unpaired = -1
	// maxComparisons bounds the quadratic search for similar items.
	maxComparisons = 1 << 16
)

// pair returns, for each item of after, the index of the item of before that
// it came from, or unpaired. JSON items have no identity, so the evidence is
// used from strongest to weakest: an equal value, an equal name, the most
// fields in common, the same position.
func pair(before, after []any) []int {
	p := pairing{before: before, after: after, taken: make([]bool, len(before)), source: slices.Repeat([]int{unpaired}, len(after))}
	if len(before) == len(after) {
		for i := range after {
			if reflect.DeepEqual(before[i], after[i]) {
				p.link(i, i)
			}
		}
	}
	p.byKey(encoded)
	p.byKey(name)
	p.bySimilarity()
	p.inOrder()
	return p.source
}

type pairing struct {
	before, after []any
	taken         []bool
	source        []int
}

func (p *pairing) link(from, to int) {
	if !p.taken[from] && p.source[to] == unpaired {
		p.taken[from], p.source[to] = true, from
	}
}

// rest returns the indexes that are not paired yet.
func (p *pairing) rest() (before, after []int) {
	for i, taken := range p.taken {
		if !taken {
			before = append(before, i)
		}
	}
	for i, source := range p.source {
		if source == unpaired {
			after = append(after, i)
		}
	}
	return before, after
}

// byKey pairs the items whose keys are equal and not empty.
func (p *pairing) byKey(key func(any) string) {
	before, after := p.rest()
	waiting := map[string][]int{}
	for _, from := range before {
		if k := key(p.before[from]); k != "" {
			waiting[k] = append(waiting[k], from)
		}
	}
	for _, to := range after {
		if k := key(p.after[to]); len(waiting[k]) > 0 {
			p.link(waiting[k][0], to)
			waiting[k] = waiting[k][1:]
		}
	}
}

func (p *pairing) bySimilarity() {
	before, after := p.rest()
	if len(before)*len(after) > maxComparisons {
		return
	}
	type candidate struct{ from, to, shared, distance int }
	var candidates []candidate
	for _, from := range before {
		for _, to := range after {
			a, b := p.before[from], p.after[to]
			if shared := sharedFields(a, b); shared > 0 && !replaced(a, b) {
				candidates = append(candidates, candidate{from, to, shared, max(from-to, to-from)})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(b.shared-a.shared, a.distance-b.distance)
	})
	for _, c := range candidates {
		p.link(c.from, c.to)
	}
}

func (p *pairing) inOrder() {
	before, after := p.rest()
	for i := range min(len(before), len(after)) {
		if !replaced(p.before[before[i]], p.after[after[i]]) {
			p.link(before[i], after[i])
		}
	}
}

// replaced reports whether b is another item than a: it has another name, and
// differs in more than that.
func replaced(a, b any) bool {
	if name(a) == "" || name(b) == "" || name(a) == name(b) {
		return false
	}
	x, y := a.(map[string]any), b.(map[string]any)
	for key, value := range x {
		if key != "name" && !reflect.DeepEqual(value, y[key]) {
			return true
		}
	}
	return len(x) != len(y)
}

// sharedFields counts the scalars, other than empty ones, that a and b have at the same path.
func sharedFields(a, b any) (n int) {
	switch a := a.(type) {
	case map[string]any:
		b, _ := b.(map[string]any)
		for key, value := range a {
			n += sharedFields(value, b[key])
		}
	case []any:
		b, _ := b.([]any)
		for i := range min(len(a), len(b)) {
			n += sharedFields(a[i], b[i])
		}
	default:
		if a != nil && a != "" && a == b {
			n = 1
		}
	}
	return n
}

func name(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

func encoded(item any) string {
	data, _ := json.Marshal(item) // item was decoded from JSON
	return string(data)
}
