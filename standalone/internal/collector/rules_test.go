package collector

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/internal/testkit"
)

var (
	widgets = &resource{schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}, "Widget", true}
	globes  = &resource{schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "globes"}, "Globe", false}
)

// widget returns one in the namespace a, whose name is its UID too.
func widget(name string, p phase, owners ...reference) *object {
	return &object{resource: widgets, uid: types.UID(name), namespace: "a", name: name, phase: p, owners: owners}
}

func to(name string) reference { return reference{widgets.groupKind(), name, types.UID(name), false} }

func blocking(name string) reference {
	return reference{widgets.groupKind(), name, types.UID(name), true}
}

func byUID(objects ...*object) map[types.UID]*object {
	all := map[types.UID]*object{}
	for _, o := range objects {
		all[o.uid] = o
	}
	return all
}

func TestJudge(t *testing.T) {
	background, inForeground := verdict{Delete: metav1.DeletePropagationBackground}, verdict{Delete: metav1.DeletePropagationForeground}
	for name, c := range map[string]struct {
		owners        []standing
		finalizers    []string
		hasDependents bool
		want          verdict
	}{
		"no owner":                           {},
		"a living owner":                     {owners: []standing{keeps}},
		"an absent owner":                    {owners: []standing{absent}, hasDependents: true, want: background},
		"one living owner of three":          {owners: []standing{absent, keeps, waits}, want: verdict{Drop: []int{0, 2}}},
		"a waiting owner":                    {owners: []standing{waits}, want: background},
		"a waiting owner, and dependents":    {owners: []standing{absent, waits}, hasDependents: true, want: inForeground},
		"its own orphan finalizer":           {owners: []standing{absent}, finalizers: []string{"orphan"}, want: verdict{Delete: metav1.DeletePropagationOrphan}},
		"its own foreground finalizer":       {owners: []standing{absent}, finalizers: []string{"foregroundDeletion"}, want: inForeground},
		"an owner that was long gone":        {owners: []standing{ignored}},
		"one long gone, and one living":      {owners: []standing{ignored, keeps}},
		"one long gone, and one gone lately": {owners: []standing{ignored, absent}, want: background},
	} {
		testkit.Equal(t, name, c.want, judge(c.owners, c.finalizers, c.hasDependents))
	}
}

func TestStandingOf(t *testing.T) {
	for p, want := range map[phase]standing{living: keeps, deleting: keeps, orphaning: keeps, foreground: waits} {
		testkit.Equal(t, fmt.Sprint("phase ", p), want, standingOf(to("o"), widget("o", p)))
	}
	testkit.Equal(t, "none of that name", absent, standingOf(to("o"), nil))
	testkit.Equal(t, "another of that name", absent, standingOf(reference{name: "o", uid: "earlier"}, widget("o", living)))
}

func TestSaysGone(t *testing.T) {
	name := widgets.GroupResource()
	for what, c := range map[string]struct {
		err  error
		want bool
	}{
		"the object is not found":   {apierrors.NewNotFound(name, "o"), true},
		"another is not found":      {apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "a"), false},
		"a page is not found":       {apierrors.NewGenericServerResponse(http.StatusNotFound, "GET", name, "o", "404 page not found", 0, true), false},
		"a path is not found":       {apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false), false},
		"the object cannot be read": {apierrors.NewInternalError(errors.New("conversion failed")), false},
		"no error":                  {nil, false},
	} {
		testkit.Equal(t, what, c.want, saysGone(c.err, "o"))
	}
}

func TestIsBlocked(t *testing.T) {
	elsewhere := widget("d", living, blocking("o"))
	elsewhere.namespace = "b"
	for name, c := range map[string]struct {
		owners []reference
		others []*object
		want   bool
	}{
		"no dependent":                  {},
		"one that does not block":       {others: []*object{widget("d", living, to("o"))}},
		"one that blocks":               {others: []*object{widget("d", deleting, blocking("o"))}, want: true},
		"one that blocks another owner": {others: []*object{widget("d", living, to("o"), blocking("p"))}},
		"one in another namespace":      {others: []*object{elsewhere}},
		"one in the foreground":         {others: []*object{widget("d", foreground, blocking("o"))}, want: true},
		"itself":                        {owners: []reference{blocking("o")}},
		"a cycle that is not all being deleted": {owners: []reference{blocking("e")}, want: true,
			others: []*object{widget("d", foreground, blocking("o")), widget("e", living, blocking("d"))}},
		"a cycle": {owners: []reference{blocking("e")},
			others: []*object{widget("d", foreground, blocking("o")), widget("e", foreground, blocking("d"))}},
		"a cycle that unwinds by itself": {owners: []reference{to("d")}, want: true,
			others: []*object{widget("d", foreground, blocking("o"))}},
		"a cycle, and one outside it": {owners: []reference{blocking("d")}, want: true,
			others: []*object{widget("d", foreground, blocking("o")), widget("e", foreground, blocking("o"))}},
	} {
		owner := widget("o", foreground, c.owners...)
		objects := byUID(append(c.others, owner)...)
		testkit.Equal(t, name, c.want, isBlocked(owner, maps.Values(objects), objects))
	}
}

func TestDangling(t *testing.T) {
	globe := &object{resource: globes, uid: "g", name: "g"}
	for name, c := range map[string]struct {
		namespace string
		owner     reference
		dangles   bool
	}{
		"an owner beside it":      {"a", to("o"), false},
		"a cluster-scoped owner":  {"a", reference{kind: globes.groupKind(), name: "g", uid: "g"}, false},
		"no such UID":             {"a", reference{kind: widgets.groupKind(), name: "o", uid: "x"}, true},
		"another name":            {"a", reference{kind: widgets.groupKind(), name: "x", uid: "o"}, true},
		"another kind":            {"a", reference{kind: globes.groupKind(), name: "o", uid: "o"}, true},
		"in another namespace":    {"b", to("o"), true},
		"from outside namespaces": {"", to("o"), true},
	} {
		dependent := widget("d", living, c.owner)
		dependent.namespace = c.namespace
		var want []link
		if c.dangles {
			want = append(want, newLink(dependent, c.owner))
		}
		testkit.Equal(t, name, want, dangling(byUID(globe, widget("o", living), dependent)))
	}
}

// A change here would have the collector delete what every upgraded server has spared.
func TestLinkIsStable(t *testing.T) {
	testkit.Equal(t, "the digest of d/o", "72e593ed5ec13f8f1274c23fa61cf9ee52ea38df25f5de784b9c70a446bd9645", fmt.Sprintf("%x", newLink(widget("d", living), to("o"))))
}
