package kubectl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/outage"
)

const (
	// clientSideManager owns what "kubectl apply" sets without --server-side.
	clientSideManager = "kubectl-client-side-apply"
	// ownManager is the field manager of the writes that have no manifest.
	ownManager = "kubectl-vestibule"
	// maxRetries is client-go's.
	maxRetries = 10
)

// send applies a manifest, and sets a.last to the object that holds it: a visible one, a pending one, or one on which it is staged.
func (o *applyOptions) send(ctx context.Context, c *cluster, a *application) error {
	obj, err := o.patch(ctx, c, a)
	if err == nil {
		obj, err = o.takeOver(ctx, c, a, obj)
	}
	if err == nil {
		if a.last = summarize(a.resource, obj); a.last.live() { // What is staged on it is another change.
			a.last.Phase, a.last.Message = phaseRevealed, ""
		}
		return a.last.err()
	}
	if stub := heldObject(err, a.target); stub != nil {
		a.last = summary{UID: stub.UID, Phase: phasePending, Initializer: stub.Labels[initialization.Label], target: a.target, object: stub}
		return nil
	}
	switch {
	case isStaged(err):
		return c.findStaged(ctx, a, err)
	case hasFailed(err):
		return refusedf("%s failed: %w", a.target, err)
	case outage.Is(err) || apierrors.IsUnauthorized(err):
		return fmt.Errorf("applying %s: %w", a.target, err)
	case apierrors.HasStatusCause(err, initialization.CauseUninitialized):
		return refusedf("%s was not applied, because an earlier one is pending; wait for that or delete it: %w", a.target, err)
	}
	return refusedf("%s was refused: %w", a.target, err)
}

// findStaged sets a.last to the object whose change the server has stopped holding, and to what has become of that.
func (c *cluster) findStaged(ctx context.Context, a *application, held error) error {
	l := c.listThroughOutages(ctx, a.resource, a.byName()) // a server that stops ends its holds
	if l.err != nil {
		return fmt.Errorf("the change to %s is staged, and cannot be followed: %w", a.target, l.err)
	}
	status, _ := errors.AsType[*apierrors.StatusError](held)
	if len(l.list.Items) == 0 || l.list.Items[0].UID != status.ErrStatus.Details.UID {
		return refusedf("%s was deleted while its change waited", a.target)
	}
	s := summarize(a.resource, &l.list.Items[0])
	a.last = s.changeIn(s)
	return a.last.err()
}

// patch does not opt in to pending objects, which would let it edit one behind the steps that are done.
// Nor does it let client-go repeat a held create: after the reveal that is an update, and undoes the initializers' edits.
func (o *applyOptions) patch(ctx context.Context, c *cluster, a *application) (*metav1.PartialObjectMetadata, error) {
	obj := &metav1.PartialObjectMetadata{}
	var seconds, retries int
	retryAfter := wait.DelayFunc(func() time.Duration { return time.Duration(seconds) * time.Second })
	return obj, retryAfter.Until(ctx, true, true, func(ctx context.Context) (done bool, _ error) {
		result := a.submit(c.writer.Patch(types.ApplyYAMLPatchType), a.manifest, o.fieldManager).
			Name(a.name).Param("force", strconv.FormatBool(o.force)).MaxRetries(0).Do(ctx)
		err := result.Error()
		if body, _ := result.Raw(); err == nil {
			return true, json.Unmarshal(body, obj)
		}
		var later bool
		seconds, later = apierrors.SuggestsClientDelay(err)
		if retries++; later && retries <= maxRetries && !hasFailed(err) && !isStaged(err) && !apierrors.HasStatusCause(err, initialization.CauseUninitialized) {
			return false, nil
		}
		return true, err
	})
}

// takeOver applies again as the owner of what a client-side apply set, so that a field that has left the manifest goes.
func (o *applyOptions) takeOver(ctx context.Context, c *cluster, a *application, obj *metav1.PartialObjectMetadata) (*metav1.PartialObjectMetadata, error) {
	for retries := 0; ; retries++ {
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(obj, sets.New(clientSideManager), o.fieldManager)
		if patch == nil || initialization.IsPending(obj) {
			return obj, err
		}
		_, err = a.in(c.reader).Patch(ctx, a.name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: o.fieldManager})
		if err == nil {
			return o.patch(ctx, c, a)
		}
		if !apierrors.IsConflict(err) || retries == maxRetries {
			return nil, err
		}
		if obj, err = c.get(ctx, a.target); err != nil {
			return nil, err
		}
	}
}

// heldObject returns what the end of a hold says of an object that goes on, and nil for any other error.
func heldObject(err error, t target) *metav1.PartialObjectMetadata {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	cause, waits := apierrors.StatusCause(err, initialization.CauseUninitialized)
	if !ok || !waits || refusal.ErrStatus.Code != http.StatusGatewayTimeout || hasFailed(err) {
		return nil
	}
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: t.namespace, Name: t.name, UID: refusal.ErrStatus.Details.UID, ResourceVersion: refusal.ErrStatus.ResourceVersion,
		Labels: map[string]string{initialization.Label: cause.Field},
	}}
}

// isStaged reports whether err says that the request's own change waits. Another user's has the same cause, with 403.
func isStaged(err error) bool {
	return apierrors.IsTimeout(err) && apierrors.HasStatusCause(err, initialization.CauseStaged)
}

// hasFailed reports whether err is the end of a pending object or a staged change, whatever its code.
func hasFailed(err error) bool {
	return slices.ContainsFunc([]metav1.CauseType{
		initialization.CauseRejected, initialization.CauseDenied, initialization.CauseTimedOut, initialization.CauseDeleted, initialization.CauseWithdrawn,
		initialization.CauseCheckRejected, initialization.CauseCheckTimedOut, initialization.CauseSuperseded,
	}, func(cause metav1.CauseType) bool { return apierrors.HasStatusCause(err, cause) })
}
