package rules

import (
	"errors"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
)

var annotations = []struct {
	text    string
	want    *answer
	refusal string
}{
	{`{"pending":[{"name":"b.example.com","timeoutSeconds":"x"}],"token":"nonce.0","creator":7}`, &answer{Pending: []string{b}, Token: "nonce.0"}, ""},
	{" {\"pending\": []}\r\n", &answer{Pending: []string{}}, ""},
	{`{"message":"soon"}`, &answer{Message: new("soon")}, ""},
	{`{"result":{"code":422},"token":"nonce.0"}`, &answer{Result: &metav1.Status{Code: 422}, Token: "nonce.0"}, ""},
	{`{"Pending":[]}`, &answer{}, ""},
	{``, nil, "Invalid: JSON object"},
	{`null`, nil, "Invalid: JSON object"},
	{`{"pending":[`, nil, "Invalid: must be JSON"},
	{`{"pending":["a.example.com"]}`, nil, "Invalid: cannot be a JSON string"},
	{`{"message":"` + strings.Repeat("x", 1025) + `"}`, nil, "Invalid: the limit is 1024"},
	{`{"pending":[` + strings.Repeat(`{},`, 32) + `{}]}`, nil, "Invalid: the limit is 32"},
}

func TestParse(t *testing.T) {
	for _, test := range annotations {
		answer, err := parse(test.text)
		if !refused(t, err, test.refusal) {
			equal(t, test.text, test.want, answer)
			equal(t, "whether the list is left out", test.want.Pending == nil, answer.Pending == nil)
		}
	}
}

// Whatever a client writes is refused as a violation, or leaves a state that can be read back and that keeps the second step.
func FuzzAnswer(f *testing.F) {
	for _, test := range annotations {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		next, err := send(objectWith(begin(a, b)), text, bob, defaults, epoch)
		if err != nil {
			if violation, ok := errors.AsType[*Violation](err); !ok || len(violation.Message) > 2000 {
				t.Fatalf("got %#v, want a short violation", err)
			}
			return
		}
		if !slices.Contains(pending(next), b) {
			t.Errorf("one write passed the second step: %v", pending(next))
		}
		equal(t, "the creator", begin(a).Creator, next.Creator)
		equal(t, "the state read back", next, stored(t, next))
	})
}

// Whatever etcd holds is reported as unreadable, or is a state on which the reaper can act.
func FuzzStoredState(f *testing.F) {
	for _, s := range []*initialization.State{begin(a, b), withdraw(begin(a))} {
		marks, _ := Object{}.marksFor(s)
		f.Add(marks.Annotation)
	}
	f.Add(`{"pending":[{}],"expired":true}`)
	f.Fuzz(func(t *testing.T, text string) {
		obj := &metav1.ObjectMeta{}
		Marks{Label: a, HasLabel: true, Annotation: text, HasAnnotation: true}.Stamp(obj)
		s, err := initialization.Read(obj)
		if err != nil {
			return
		}
		if stored(t, withdraw(s)) == nil {
			t.Error("failing the object reveals it")
		}
		if stored(t, expire(s, s.Deadline)) == nil {
			t.Error("its expiry reveals the object without a check")
		}
	})
}

// stored returns s as the next request would read it. That is nil if s reveals the object.
func stored(t interface{ Fatal(...any) }, s *initialization.State) *initialization.State {
	marks, err := Object{}.marksFor(s)
	if err != nil {
		t.Fatal(err)
	}
	obj := &metav1.ObjectMeta{}
	marks.Stamp(obj)
	if s, err = initialization.Read(obj); err != nil {
		t.Fatal(err)
	}
	return s
}
