package overlay

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

type object struct {
	Labels map[string]string `json:"labels,omitempty"`
	Class  string            `json:"class,omitempty"`
	Always int               `json:"always"`
	Spec   struct {
		Paused *bool  `json:"paused,omitempty"`
		Items  []item `json:"items,omitempty"`
	} `json:"spec"`
	Free map[string]any `json:"free,omitempty"`
}

type item struct {
	Name  string `json:"name,omitempty"`
	Image string `json:"image,omitempty"`
	Port  int    `json:"port,omitempty"`
}

func decode(t rapid.TB, document string) (value any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%s: %v", document, err)
	}
	return value
}

func TestEdit(t *testing.T) {
	const named = `{"spec":{"items":[{"name":"a","image":"1","x":"A"},{"name":"b","image":"2","x":"B"}]}}`
	tests := []struct {
		name, document string
		edit           func(*object)
		want           string
	}{
		{"nothing", `{}`, func(*object) {}, `{}`},
		{"unknown fields stay, and a known one goes", `{"class":"c","x":1,"spec":{"y":[null]}}`,
			func(o *object) { o.Class, o.Labels = "", map[string]string{"a/b": ""} }, `{"labels":{"a/b":""},"x":1,"spec":{"y":[null]}}`},
		{"absent parent", `{}`, func(o *object) { o.Spec.Paused = new(false) }, `{"spec":{"paused":false}}`},
		{"zero values", `{"free":{"k":1,"n":2}}`, func(o *object) { o.Free["n"], o.Free["m"], o.Free["z"], o.Free["s"] = nil, nil, 0, "" },
			`{"free":{"k":1,"n":null,"m":null,"z":0,"s":""}}`},
		{"large numbers", `{"x":9007199254740993}`, func(o *object) { o.Always = 9007199254740995 }, `{"x":9007199254740993,"always":9007199254740995}`},
		{"insert before an edited item", named, func(o *object) {
			o.Spec.Items[0].Image = "3"
			o.Spec.Items = slices.Insert(o.Spec.Items, 0, item{Name: "c", Image: "1"})
		}, `{"spec":{"items":[{"name":"c","image":"1"},{"name":"a","image":"3","x":"A"},{"name":"b","image":"2","x":"B"}]}}`},
		{"remove an item", named, func(o *object) { o.Spec.Items = o.Spec.Items[1:] }, `{"spec":{"items":[{"name":"b","image":"2","x":"B"}]}}`},
		{"rename an item", named, func(o *object) { o.Spec.Items[0].Name = "c" },
			`{"spec":{"items":[{"name":"c","image":"1","x":"A"},{"name":"b","image":"2","x":"B"}]}}`},
		{"replace an item", named, func(o *object) { o.Spec.Items[0] = item{Name: "c", Image: "3"} },
			`{"spec":{"items":[{"name":"c","image":"3"},{"name":"b","image":"2","x":"B"}]}}`},
		{"move and edit items without names", `{"spec":{"items":[{"port":1,"x":"A"},{"port":2,"x":"B"}]}}`,
			func(o *object) { o.Spec.Items = []item{{Port: 2, Image: "i"}, {Port: 1, Image: "j"}} },
			`{"spec":{"items":[{"port":2,"image":"i","x":"B"},{"port":1,"image":"j","x":"A"}]}}`},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			got, err := Edit([]byte(test.document), func(o *object) error { test.edit(o); return nil })
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(decode(t, test.want), decode(t, string(got))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestEditErrors(t *testing.T) {
	refused := errors.New("refused")
	if _, err := Edit([]byte(`{}`), func(*object) error { return refused }); !errors.Is(err, refused) {
		t.Errorf("got %v, want the edit's error", err)
	}
	if _, err := Edit([]byte(`{"class":1}`), func(*object) error { return nil }); err == nil {
		t.Error("a field of the wrong type was accepted")
	}
}

// However named items are moved, dropped and edited, each keeps its own unknown field.
func TestItemsKeepTheirOwnFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		image := rapid.SampledFrom([]string{"1", "2", "3"})
		var items []string
		for i := range rapid.IntRange(1, 6).Draw(t, "items") {
			items = append(items, fmt.Sprintf(`{"name":"n%d","image":%q,"x":"n%[1]d"}`, i, image.Draw(t, "image")))
		}
		var want []any
		got, err := Edit([]byte(`{"spec":{"items":[`+strings.Join(items, ",")+`]}}`), func(o *object) error {
			o.Spec.Items = rapid.Permutation(o.Spec.Items).Draw(t, "order")[:rapid.IntRange(1, len(items)).Draw(t, "kept")]
			for i := range o.Spec.Items {
				it := &o.Spec.Items[i]
				it.Image = image.Draw(t, "new image")
				want = append(want, map[string]any{"name": it.Name, "image": it.Image, "x": it.Name})
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(map[string]any{"spec": map[string]any{"items": want}}, decode(t, string(got))); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}
