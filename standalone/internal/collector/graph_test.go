package collector

import (
	"fmt"
	"runtime"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestGraphSuspects(t *testing.T) {
	dependent := widget("d", living, to("o"))
	for name, c := range map[string]struct {
		change func(*graph)
		want   []types.UID
	}{
		"an update that changes nothing": {func(g *graph) { g.put(widget("d", living, to("o"))) }, nil},
		"a new owner":                    {func(g *graph) { g.put(widget("d", living, to("p"))) }, []types.UID{"d"}},
		"the owner's deletion":           {func(g *graph) { g.delete(widget("o", living)) }, []types.UID{"d"}},
		"the same in the foreground":     {func(g *graph) { g.put(widget("o", foreground)) }, []types.UID{"d"}},
		"a list with the owner":          {func(g *graph) { g.replace(widgets, []*object{widget("o", living), dependent}) }, nil},
		"a list without the owner":       {func(g *graph) { g.replace(widgets, []*object{dependent}) }, []types.UID{"d"}},
	} {
		suspects := sets.New[types.UID]()
		g := newGraph(func(uid types.UID) { suspects.Insert(uid) }, func(string) {})
		g.replace(widgets, []*object{widget("o", living), dependent})
		suspects.Clear()
		c.change(g)
		testkit.Equal(t, name, c.want, sets.List(suspects))
	}
}

func TestGraphDoubts(t *testing.T) {
	owner := widget("o", living)
	globe := func(r reference) *object {
		return &object{resource: globes, uid: "d", name: "d", owners: []reference{r}}
	}
	toGlobe := reference{kind: globes.groupKind(), name: "g", uid: "g"}
	for name, c := range map[string]struct {
		dependent *object
		change    func(*graph)
		want      string
	}{
		"an owner that exists":         {dependent: widget("d", living, to("o"))},
		"an owner that is not known":   {dependent: widget("d", living, to("x")), want: "widgets.example.com a/x"},
		"a cluster-scoped one":         {dependent: widget("d", living, toGlobe), want: "globes.example.com g"},
		"a name that is a path":        {dependent: widget("d", living, to("../x"))},
		"a namespaced one from above":  {dependent: globe(to("x"))},
		"a kind that has ceased to be": {dependent: globe(toGlobe), change: func(g *graph) { g.prune(globes.GroupResource(), sets.New[types.UID]("d")) }},
		"an owner that went with its CRD": {dependent: &object{resource: globes, uid: "d", namespace: "a", owners: []reference{to("o")}},
			change: func(g *graph) {
				g.delete(owner)
				g.forget(widgets.GroupResource())
			}, want: "widgets.example.com a/o, deleted"},
	} {
		g := newGraph(func(types.UID) {}, func(string) {})
		g.replace(widgets, []*object{owner})
		g.replace(globes, nil)
		g.put(c.dependent)
		if c.change != nil {
			c.change(g)
		}
		var got string
		if found, deleted := g.doubt(c.dependent, c.dependent.owners[0]); deleted {
			got = found.String() + ", deleted"
		} else if found != nil {
			got = found.String()
		}
		testkit.Equal(t, name, c.want, got)
	}
}

func TestGraphKeepsNothingOfWhatIsGone(t *testing.T) {
	g := newGraph(func(types.UID) {}, func(string) {})
	objects := []*object{widget("o", foreground, blocking("o")), widget("d", orphaning, to("o"), to("x")), widget("e", living, to("d"))}
	g.replace(widgets, objects)
	g.delete(objects[0])
	g.delete(objects[1])
	g.forget(widgets.GroupResource())
	testkit.Equal(t, "the sizes", []int{0, 0, 0, 0, 0}, []int{len(g.objects), len(g.dependents), len(g.finishing), len(g.deleted), len(g.listed)})
}

// BenchmarkGraph fills a graph with owners of nine dependents each, and then empties it.
func BenchmarkGraph(b *testing.B) {
	heap := func(b *testing.B) float64 {
		b.StopTimer()
		defer b.StartTimer()
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			var held float64
			for b.Loop() {
				before := heap(b)
				g := newGraph(func(types.UID) {}, func(string) {})
				objects := make([]*object, n)
				for i := range objects {
					objects[i] = widget(string(uuid.NewUUID()), living)
					if i%10 != 0 {
						objects[i].owners = []reference{blocking(objects[i-i%10].name)}
					}
				}
				g.replace(widgets, objects)
				held = heap(b) - before
				for _, o := range objects {
					g.delete(o)
				}
			}
			b.ReportMetric(held/float64(n), "B/object")
		})
	}
}
