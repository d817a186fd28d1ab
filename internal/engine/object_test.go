package engine

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const stored = `{"kind":"Thing","metadata":{"name":"x","uid":"u","resourceVersion":"7","generation":1,"finalizers":["kept"],"managedFields":[{}],
	"labels":{"vestibule.dev/pending":"a.example.com"},
	"annotations":{"vestibule.dev/initializers":"{\"pending\":[{\"name\":\"a.example.com\"},{\"name\":\"b.example.com\",\"timeoutSeconds\":5}],\"token\":\"t1\"}"}},
	"odd \"key\"":{"size":1.50}}`

func TestSameInput(t *testing.T) {
	for _, test := range []struct {
		old, new string
		want     bool
	}{
		{`"7"`, `"8"`, true},
		{`"generation":1`, `"generation":2`, true},
		{`[{}]`, `[{},{}]`, true},
		{`\"token\"`, `\"message\":\"busy\",\"token\"`, true},
		{`1.50`, `2`, false},
		{`"labels":{`, `"labels":{"a":"b",`, false},
		{`"annotations":{`, `"annotations":{"a":"b",`, false},
		{`["kept"]`, `[]`, false},
		{`["kept"]`, `["kept","cleanup.vestibule.dev/a.example.com"]`, true},
		{`"u"`, `"v"`, false},
		{`t1`, `t2`, false},
		{`b.example.com`, `c.example.com`, false},
		{`\"token\"`, `\"result\":{},\"token\"`, false},
		{`\"token\"`, `\"expired\":true,\"token\"`, false},
		{`"name":"x"`, `"name":"x","deletionTimestamp":"2030-01-01T00:00:00Z"`, false},
	} {
		other := parseWaiting([]byte(strings.Replace(stored, test.old, test.new, 1)))
		if got := parseWaiting([]byte(stored)).sameInput(other); got != test.want {
			t.Errorf("with %s for %s: got %v, want %v", test.new, test.old, got, test.want)
		}
	}
}

func TestAnswerRestoresWhatAFunctionMustNotChange(t *testing.T) {
	base := parseWaiting([]byte(stored))
	base.addFinalizer("cleanup.vestibule.dev/a.example.com")
	edited, err := parse([]byte(`{"metadata":{"name":"x","resourceVersion":"","labels":null,"finalizers":["kept"]},"odd \"key\"":1}`))
	if err != nil {
		t.Fatal(err)
	}
	answer := base.answer(edited, 1)
	answer.addFinalizer("kept")
	answer.addFinalizer("added")
	body := base.replacement(*answer)
	var got map[string]any
	if err := json.Unmarshal(body, &got); err != nil {
		t.Fatal(err)
	}
	want := map[string]any{`odd "key"`: 1.0, "metadata": map[string]any{
		"name": "x", "uid": "u", "resourceVersion": "7", "finalizers": []any{"kept", "added", "cleanup.vestibule.dev/a.example.com"},
		"labels":      map[string]any{"vestibule.dev/pending": "a.example.com"},
		"annotations": map[string]any{"vestibule.dev/initializers": `{"pending":[{"name":"b.example.com"}],"token":"t1"}`},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("body (-want +got):\n%s", diff)
	}

	for _, content := range []string{`null`, `{}`, `[]`, `{"metadata":null}`, `{"metadata":{"labels":{"a":1}}}`, `{"metadata":{"finalizers":"a"}}`} {
		if _, err := parse([]byte(content)); err == nil {
			t.Errorf("%s was accepted", content)
		}
	}
}

func TestNumbersStayAsWritten(t *testing.T) {
	const numbers = `[18446744073709551617,1.50,1e999]`
	o, err := parse([]byte(`{"metadata":{},"raw":` + numbers + `}`))
	if err != nil {
		t.Fatal(err)
	}
	if body := o.content().encode(); !strings.Contains(string(body), numbers) {
		t.Errorf("got %s, want a body with %s", body, numbers)
	}
}

func TestBackoffDoublesUpToALimit(t *testing.T) {
	pause := newBackoff()
	for failures, least := 1, 100*time.Millisecond; failures <= 1000; failures, least = failures+1, min(2*least, 15*time.Second) {
		if got := pause(); got < least || got > least*6/5 {
			t.Fatalf("after %d failures: %v, want about %v", failures, got, least)
		}
	}
}
