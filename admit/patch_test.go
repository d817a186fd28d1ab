package admit

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func parse(t rapid.TB, document []byte) (value any) {
	t.Helper()
	if err := json.Unmarshal(document, &value); err != nil {
		t.Fatalf("%s: %v", document, err)
	}
	return value
}

func TestApply(t *testing.T) {
	const document = `{"a":1,"l":[{}],"n":null}`
	tests := []struct {
		name  string
		patch Patch
		want  string // empty if the patch must not apply
	}{
		{"add zero values", Patch{{Op: OpAdd, Path: "/b"}, {Op: OpAdd, Path: "/c", Value: false}, {Op: OpAdd, Path: "/d", Value: 0}, {Op: OpAdd, Path: "/e", Value: ""}},
			`{"a":1,"l":[{}],"n":null,"b":null,"c":false,"d":0,"e":""}`},
		{"remove", Patch{{Op: OpRemove, Path: "/n"}}, `{"a":1,"l":[{}]}`},
		{"replace with null", Patch{{Op: OpReplace, Path: "/a"}}, `{"a":null,"l":[{}],"n":null}`},
		{"move null", Patch{{Op: OpMove, From: "/n", Path: "/m"}}, `{"a":1,"l":[{}],"m":null}`},
		{"copy null", Patch{{Op: OpCopy, From: "/n", Path: "/m"}}, `{"a":1,"l":[{}],"n":null,"m":null}`},
		{"test", Patch{{Op: OpTest, Path: "/n"}, {Op: OpTest, Path: "/a", Value: 1}}, document},
		{"absent parents", Patch{{Op: OpAdd, Path: Pointer("l", "0", "x/y", "~"), Value: 1}, {Op: OpCopy, From: "/a", Path: "/n/list/-"}},
			`{"a":1,"l":[{"x/y":{"~":1}}],"n":{"list":[1]}}`},
		{"a number as a key", Patch{{Op: OpAdd, Path: "/data/8080", Value: "web"}}, `{"a":1,"l":[{}],"n":null,"data":{"8080":"web"}}`},
		{"failed test", Patch{{Op: OpTest, Path: "/a", Value: 0}}, ""},
		{"failed test for null", Patch{{Op: OpTest, Path: "/a"}}, ""},
		{"absent list item", Patch{{Op: OpAdd, Path: "/l/1/x", Value: 1}}, ""},
		{"scalar parent", Patch{{Op: OpAdd, Path: "/a/b/c", Value: 1}}, ""},
		{"remove what is absent", Patch{{Op: OpRemove, Path: "/b"}}, ""},
		{"unknown operation", Patch{{Op: "merge", Path: "/a"}}, ""},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			got, err := test.patch.apply([]byte(document))
			if (err != nil) != (test.want == "") {
				t.Fatalf("got %s, %v; want %q", got, err, test.want)
			}
			if err != nil {
				return
			}
			if diff := cmp.Diff(parse(t, []byte(test.want)), parse(t, got)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func jsonObject(depth int) *rapid.Generator[map[string]any] {
	values := []*rapid.Generator[any]{rapid.SampledFrom([]any{nil, false, true, 0, 1, "", "s"})}
	if depth > 0 {
		child := jsonObject(depth - 1).AsAny()
		values = append(values, child, rapid.SliceOfN(rapid.OneOf(values[0], child), 0, 3).AsAny())
	}
	return rapid.MapOfN(rapid.SampledFrom([]string{"a", "b/c", "~1", "0", "-"}), rapid.OneOf(values...), 0, 3)
}

// An API server applies a webhook's patch to the letter.
func TestDiffAppliesExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from, _ := json.Marshal(jsonObject(2).Draw(t, "from"))
		to, _ := json.Marshal(jsonObject(2).Draw(t, "to"))
		patch, err := diff(from, to)
		if err != nil {
			t.Fatal(err)
		}
		got, err := patch.applyExactly(from)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(parse(t, to), parse(t, got)); diff != "" {
			t.Errorf("patch %v (-want +got):\n%s", patch, diff)
		}
	})
}
