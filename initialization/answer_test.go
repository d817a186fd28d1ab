package initialization_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/initialization"
)

const (
	first, second = "a.example.com", "b.example.com"
	twoSteps      = `{"pending":[{"name":"a.example.com"},{"name":"b.example.com","timeoutSeconds":5}],"token":"t"}`
)

func pending(state string) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{
		Name:        "x",
		Labels:      map[string]string{initialization.Label: first},
		Annotations: map[string]string{initialization.Annotation: state, "other": "kept"},
	}
}

func mustRead(t *testing.T, obj metav1.Object) *initialization.State {
	t.Helper()
	state, err := initialization.Read(obj)
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func TestAnswers(t *testing.T) {
	steps := []initialization.Step{{Name: first}, {Name: second, TimeoutSeconds: 5}}
	failure := func(code int32, reason metav1.StatusReason, message string) initialization.State {
		return initialization.State{Pending: steps, Token: "t", Result: &metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
	}
	for name, test := range map[string]struct {
		answer func(metav1.Object) error
		want   initialization.State
	}{
		"complete": {
			func(obj metav1.Object) error { return initialization.Complete(obj, first) },
			initialization.State{Pending: steps[1:], Token: "t"},
		},
		"report": {
			func(obj metav1.Object) error { return initialization.Report(obj, first, "layer 1\n\x1b[2Jof 3") },
			initialization.State{Pending: steps, Token: "t", Message: "layer 1  [2Jof 3"},
		},
		"reject": {
			func(obj metav1.Object) error { return initialization.Reject(obj, first, errors.New("no")) },
			failure(http.StatusForbidden, metav1.StatusReasonForbidden, "no"),
		},
		"reject with a wrapped API error": {
			func(obj metav1.Object) error {
				return initialization.Reject(obj, first, fmt.Errorf("image: %w", apierrors.NewBadRequest("no tag")))
			},
			failure(http.StatusBadRequest, metav1.StatusReasonBadRequest, "image: no tag"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			typed, untyped := pending(twoSteps), &unstructured.Unstructured{}
			shared := typed.Annotations
			untyped.SetLabels(typed.Labels)
			untyped.SetAnnotations(typed.Annotations)
			for _, obj := range []metav1.Object{typed, untyped} {
				if err := test.answer(obj); err != nil {
					t.Fatal(err)
				}
				if diff := cmp.Diff(&test.want, mustRead(t, obj)); diff != "" {
					t.Errorf("state of a %T (-want +got):\n%s", obj, diff)
				}
				if obj.GetAnnotations()["other"] != "kept" {
					t.Errorf("a %T lost another annotation", obj)
				}
			}
			if shared[initialization.Annotation] != twoSteps {
				t.Error("the answer was written into a map that a cache may share")
			}
		})
	}
}

func TestAnswersOutOfTurnChangeNothing(t *testing.T) {
	for want, obj := range map[string]*metav1.ObjectMeta{
		"is not pending":                        {Name: "x"},
		`waits for initializer "b.example.com"`: pending(`{"pending":[{"name":"b.example.com"}]}`),
		"has already failed: too late":          pending(`{"pending":[{"name":"a.example.com"}],"result":{"message":"too late"}}`),
		"is unreadable":                         pending(`{"pending":`),
		"lists no pending step":                 pending(`{"pending":[]}`),
	} {
		before := obj.DeepCopy()
		for _, err := range []error{
			initialization.Complete(obj, first),
			initialization.Reject(obj, first, errors.New("no")),
			initialization.Report(obj, first, "busy"),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
		if diff := cmp.Diff(before, obj); diff != "" {
			t.Errorf("%s: the object changed:\n%s", want, diff)
		}
	}
	if err := initialization.Reject(pending(twoSteps), first, nil); err == nil {
		t.Error("a rejection without a reason was accepted")
	}
}

func TestLongAnswersFitTheLimits(t *testing.T) {
	obj := pending(twoSteps)
	if err := initialization.Report(obj, first, strings.Repeat("é", initialization.MaxMessageBytes)); err != nil {
		t.Fatal(err)
	}
	var causes field.ErrorList
	for i := range 500 {
		causes = append(causes, field.Invalid(field.NewPath("items").Index(i), "<>", "is wrong"))
	}
	if err := initialization.Reject(obj, first, apierrors.NewInvalid(schema.GroupKind{Kind: "X"}, "x", causes)); err != nil {
		t.Fatal(err)
	}

	state := mustRead(t, obj)
	if len(state.Message) > initialization.MaxMessageBytes || strings.ContainsRune(state.Message, utf8.RuneError) {
		t.Errorf("the message has %d bytes: %q", len(state.Message), state.Message)
	}
	result, err := json.Marshal(state.Result)
	if err != nil || len(result) > initialization.MaxResultBytes || state.Result.Code != http.StatusUnprocessableEntity {
		t.Errorf("the result has %d bytes and code %d (%v)", len(result), state.Result.Code, err)
	}
}

func TestOnlyTheLabelMakesAnObjectPending(t *testing.T) {
	obj := pending(twoSteps)
	if !initialization.IsPending(obj) || mustRead(t, obj).Head() != first {
		t.Errorf("%v does not wait for %s", obj, first)
	}
	obj.Labels = nil
	if state := mustRead(t, obj); initialization.IsPending(obj) || state != nil || state.Head() != "" {
		t.Errorf("without the label, the state is %v", state)
	}
}
