package rules

import (
	"errors"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/initialization"
)

func TestFinalizersOfAFailedObject(t *testing.T) {
	s := Withdraw(begin(a))
	s.Finalizers = []string{"creator"}
	obj := &metav1.ObjectMeta{Finalizers: []string{"creator", "initializer"}}
	next := func(what string, chore Chore, due time.Time) {
		t.Helper()
		gotChore, gotDue := NextChore(obj, s)
		equal(t, what, chore, gotChore)
		equal(t, "the time for "+what, due, gotDue)
	}

	next("the creator's finalizer", ChoreUnfinalize, time.Time{})
	obj.Finalizers = Finalizers(obj, s, epoch)
	next("the deletion", ChoreDelete, time.Time{})
	obj.DeletionTimestamp = &metav1.Time{Time: epoch}
	next("the initializer's finalizer", ChoreUnfinalize, epoch.Add(5*time.Minute))
	equal(t, "the finalizers in time", []string{"initializer"}, Finalizers(obj, s, epoch.Add(5*time.Minute-1)))
	equal(t, "the finalizers out of time", nil, Finalizers(obj, s, epoch.Add(5*time.Minute)))
}

func TestGiveUpOnASkip(t *testing.T) {
	s := begin(a)
	s.Pending[0].FailurePolicy = admissionregistrationv1.Ignore
	s, trouble := Expire(s), errors.New("the webhook is down")
	equal(t, "the result in time", nil, GiveUp(s, trouble, s.Deadline.Add(5*time.Minute-1)).Result)
	equal(t, "the cause out of time", initialization.CauseTimedOut, Cause(GiveUp(s, trouble, s.Deadline.Add(5*time.Minute))))
}

func TestDenialOrOutage(t *testing.T) {
	var resource schema.GroupResource
	for _, test := range []struct {
		err    error
		denial bool
	}{
		{apierrors.NewForbidden(resource, "x", errors.New("too many replicas")), true},
		{apierrors.NewBadRequest("no"), true},
		{apierrors.NewInvalid(schema.GroupKind{}, "x", nil), true},
		{apierrors.NewForbidden(resource, "x", errors.New("not yet ready to handle request")), false},
		{apierrors.NewTooManyRequests("busy", 1), false},
		{apierrors.NewInternalError(errors.New("the webhook is down")), false},
		{errors.New("plain"), false},
	} {
		_, denial := Denial(test.err)
		equal(t, test.err.Error(), test.denial, denial)
	}
}

func TestGeneratedNameIsWithdrawnWhenTheWaitEnds(t *testing.T) {
	s := begin(a)
	s.WithdrawAt = epoch.Add(30 * time.Second)
	chore, due := NextChore(&metav1.ObjectMeta{}, s)
	equal(t, "the chore", ChoreExpire, chore)
	equal(t, "when it is due", s.WithdrawAt, due)
	equal(t, "the cause", initialization.CauseWithdrawn, Cause(Expire(s)))
	_, err := Apply(s, &Answer{Pending: []string{}, Token: s.Token}, Write{User: admin, Now: s.WithdrawAt})
	refused(t, err, "Conflict: withdrawn")

	s.WithdrawAt = s.Deadline.Add(time.Second)
	equal(t, "the cause if the deadline comes first", initialization.CauseTimedOut, Cause(Expire(s)))
	s.Expired = true
	skipped, err := Skip(s, s.Token, false, s.WithdrawAt)
	refused(t, err, "")
	equal(t, "the cause after a late skip", initialization.CauseWithdrawn, Cause(skipped))
}
