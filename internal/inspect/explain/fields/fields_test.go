package fields

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestChanged(t *testing.T) {
	tests := []struct {
		name, before, after string
		want                []string
	}{
		{"nothing", `{"a":[1,{"b":null}]}`, `{"a":[1,{"b":null}]}`, nil},
		{"added, changed and removed", `{"b":1,"c":1}`, `{"a":false,"b":"1"}`, []string{"a", "b", "c"}},
		{"a key that is no word", `{}`, `{"m":{"example.com/a":""}}`, []string{`m["example.com/a"]`}},
		{"an empty parent is filled", `{"m":{}}`, `{"m":{"a":1}}`, []string{"m.a"}},
		{"an empty parent is added", `{}`, `{"m":{}}`, []string{"m"}},
		{"a named item is put first", `{"l":[{"name":"a"}]}`, `{"l":[{"name":"b"},{"name":"a"}]}`, []string{"l[name=b].name"}},
		{"names repeat", `{"l":[{"name":"a"},{"name":"a"}]}`, `{"l":[{"name":"a"},{"name":"a","v":1}]}`, []string{"l[1].v"}},
		{"large integers", `{"n":9007199254740992}`, `{"n":9007199254740993}`, []string{"n"}},
		{"managed fields", `{"metadata":{"name":"a"}}`, `{"metadata":{"name":"a","managedFields":[{}]}}`, nil},
	}
	for _, test := range tests {
		if diff := cmp.Diff(test.want, Changed(Of([]byte(test.before)), Of([]byte(test.after)))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.name, diff)
		}
	}
}

func TestOutline(t *testing.T) {
	before := Of([]byte(`{"spec":{"kept":1,"edited":{"a":1,"b":1},"gone":{"a":1,"b":1}}}`))
	after := Of([]byte(`{"spec":{"kept":1,"edited":{"a":2,"b":2},"list":[{"a":1},{"a":2}],"single":{"a":1}}}`))
	want := []string{"spec.edited.a", "spec.edited.b", "spec.gone", "spec.list", "spec.single.a"}
	if diff := cmp.Diff(want, Outline(before, after)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
