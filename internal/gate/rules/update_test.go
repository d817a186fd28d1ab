package rules

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
)

func TestLimitsOfAnAnswer(t *testing.T) {
	old := begin(a, b)
	for text, refusal := range map[string]string{
		annotation(old.Token, append([]string{b}, numbered(30)...), nil):               "",
		annotation(old.Token, append([]string{b}, numbered(31)...), nil):               "Invalid: the limit is 32",
		annotation(old.Token, nil, &metav1.Status{Status: "Success"}):                  "Invalid: a result is a failure",
		annotation(old.Token, nil, &metav1.Status{Message: strings.Repeat("x", 8192)}): "Invalid: 8192",
	} {
		_, err := send(objectWith(old), text, bob, defaults, epoch)
		refused(t, err, refusal)
		equal(t, "the old state", begin(a, b), old)
	}
}

func TestResultIsFitForTheCreator(t *testing.T) {
	for sent, want := range map[int32]int32{0: 403, 200: 403, 399: 403, 400: 400, 422: 422, 429: 403, 599: 403, 600: 403} {
		next, err := send(objectWith(begin(a)), annotation("nonce.0", nil, &metav1.Status{
			Code: sent, Reason: "Why", Message: "no\x1b[2J",
			Details: &metav1.StatusDetails{RetryAfterSeconds: 1, Causes: []metav1.StatusCause{{Type: initialization.CauseUninitialized}}},
		}), bob, defaults, epoch)
		refused(t, err, "")
		message := `initializer "a.example.com" rejected the object: no [2J`
		equal(t, "the result", &metav1.Status{
			Status: "Failure", Code: want, Reason: "Why", Message: message,
			Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: initialization.CauseRejected, Field: a, Message: message}}},
		}, next.Result)
	}
}

func TestFinishedObjectHasAtMostSoManySteps(t *testing.T) {
	o := objectWith(begin(a))
	finished, _ := send(o, annotation("nonce.0", nil, nil), bob, defaults, epoch)
	_, err := Decide(o, Finished{Reveal{Next{State: finished}}, func() ([]initialization.Step, error) {
		return begin(numbered(initialization.MaxSteps)...).Pending, nil
	}}, epoch)
	refused(t, err, "Forbidden: the limit is 32")
}
