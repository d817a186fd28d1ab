package rules

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
)

func TestChangesOfTheList(t *testing.T) {
	for name, test := range map[string]struct {
		list       []string
		compiledIn bool
		done       int
		refusal    string
	}{
		"the head":                        {list: []string{b, c}, done: 1},
		"a new name after the head":       {list: []string{a, d, b, c}},
		"the head, and a new name":        {list: []string{d, b, c}, done: 1},
		"a new name before the head":      {list: []string{d, a, b, c}, refusal: "Invalid: goes after"},
		"another name":                    {list: []string{a, c}, refusal: "Invalid: cannot be removed yet"},
		"two names":                       {list: []string{c}, refusal: "Invalid: cannot be removed yet"},
		"all names":                       {list: []string{}, refusal: "Invalid: cannot be removed yet"},
		"another order":                   {list: []string{a, c, b}, refusal: "Invalid: reordered"},
		"the head moved to the end":       {list: []string{b, c, a}, refusal: "Invalid: reordered"},
		"a repeat":                        {list: []string{a, b, c, b}, refusal: "Invalid: twice"},
		"a bad name":                      {list: []string{a, b, c, "Bad"}, refusal: "Invalid: three or more"},
		"as many as fit":                  {list: append([]string{b, c}, numbered(29)...), done: 1},
		"one more than fit":               {list: append([]string{b, c}, numbered(30)...), refusal: "Invalid: the limit is 32"},
		"two names, compiled in":          {list: []string{c}, compiledIn: true, done: 2},
		"all names, compiled in":          {list: []string{}, compiledIn: true, done: 3},
		"names with a gap, compiled in":   {list: []string{b}, compiledIn: true, refusal: "Invalid: cannot be removed yet"},
		"names but the head, compiled in": {list: []string{a}, compiledIn: true, refusal: "Invalid: cannot be removed yet"},
	} {
		t.Run(name, func(t *testing.T) {
			old, now := begin(a, b, c), epoch.Add(time.Second)
			next, err := Apply(old, &Answer{Pending: test.list, Token: old.Token}, Write{User: bob, CompiledIn: test.compiledIn, Now: now, Policy: defaults})
			equal(t, "the old state", begin(a, b, c), old)
			if refused(t, err, test.refusal) {
				return
			}
			equal(t, "the list", test.list, pending(next))
			equal(t, "the steps done", test.done, len(next.Done))
			equal(t, "whether the token is new", test.done > 0, next.Token != old.Token)
			if len(test.list) > 0 {
				equal(t, "whether the deadline is new", test.done > 0, next.Deadline.Equal(now.Add(time.Minute)))
			}
		})
	}
}

func TestAnswersOutOfTurn(t *testing.T) {
	second, _ := Apply(begin(a, b), &Answer{Pending: []string{b}, Token: "nonce.0"}, Write{User: bob, Now: epoch})
	bound := begin(a)
	bound.Pending[0] = subjects("User", "", "alice")
	last := Answer{Pending: []string{}, Token: "nonce.0"}
	for name, test := range map[string]struct {
		state   *initialization.State
		answer  Answer
		write   Write
		refusal string
	}{
		"in time":                    {begin(a), last, Write{Now: epoch.Add(time.Minute - 1)}, ""},
		"at the deadline":            {begin(a), last, Write{Now: epoch.Add(time.Minute)}, "Conflict: ended at"},
		"without a token":            {begin(a), Answer{Pending: []string{}}, Write{}, "Conflict: must echo"},
		"a result without a token":   {begin(a), Answer{Result: &metav1.Status{}}, Write{}, "Conflict: must echo"},
		"a message without a token":  {begin(a), Answer{Message: new("soon")}, Write{}, ""},
		"another object's token":     {begin(a), Answer{Pending: []string{}, Token: "other.0"}, Write{}, "Conflict: another object"},
		"the last step's token":      {second, last, Write{}, "Conflict: another step"},
		"a finished name again":      {second, Answer{Pending: []string{b, a}, Token: second.Token}, Write{}, "Invalid: cannot run again"},
		"only a token":               {begin(a), Answer{Token: "nonce.0"}, Write{}, `Invalid: "pending":[]`},
		"during a deletion":          {begin(a), last, Write{Deleting: true}, "Conflict: being deleted"},
		"after a failure":            {Withdraw(begin(a)), last, Write{}, "Conflict: final"},
		"by another than a subject":  {bound, last, Write{}, "Forbidden: User alice"},
		"compiled in, with subjects": {bound, last, Write{CompiledIn: true}, ""},
		"a successful result":        {begin(a), Answer{Result: &metav1.Status{Status: "Success"}, Token: "nonce.0"}, Write{}, "Invalid: a result is a failure"},
		"a huge result":              {begin(a), Answer{Result: &metav1.Status{Message: strings.Repeat("x", 8192)}, Token: "nonce.0"}, Write{}, "Invalid: 8192"},
	} {
		t.Run(name, func(t *testing.T) {
			test.write.User, test.write.Policy = bob, defaults
			_, err := Apply(test.state, &test.answer, test.write)
			refused(t, err, test.refusal)
		})
	}
}

func TestResultIsFitForTheCreator(t *testing.T) {
	for sent, want := range map[int32]int32{0: 403, 200: 403, 399: 403, 400: 400, 422: 422, 429: 403, 599: 403, 600: 403} {
		next, err := Apply(begin(a), &Answer{Token: "nonce.0", Result: &metav1.Status{
			Code: sent, Reason: "Why", Message: "no\x1b[2J",
			Details: &metav1.StatusDetails{RetryAfterSeconds: 1, Causes: []metav1.StatusCause{{Type: initialization.CauseUninitialized}}},
		}}, Write{User: bob})
		refused(t, err, "")
		message := `initializer "a.example.com" rejected the object: no [2J`
		equal(t, "the result", &metav1.Status{
			Status: "Failure", Code: want, Reason: "Why", Message: message,
			Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: initialization.CauseRejected, Field: a, Message: message}}},
		}, next.Result)
	}
}

func TestExtendAddsOnlyWhatHasNotRun(t *testing.T) {
	finished, _ := Apply(begin(a), &Answer{Pending: []string{}, Token: "nonce.0"}, Write{User: bob, Now: epoch})
	next, err := Extend(finished, begin(b, a, c).Pending, epoch)
	refused(t, err, "")
	equal(t, "the list", []string{b, c}, pending(next))
	_, err = Extend(finished, begin(numbered(initialization.MaxSteps)...).Pending, epoch)
	refused(t, err, "Forbidden: the limit is 32")
}
