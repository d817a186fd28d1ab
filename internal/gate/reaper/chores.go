package reaper

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/gate/record"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/selfcall"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// delete removes a failed or deleted object as it was just read, and so never a revealed one.
// It goes through the resource's own DELETE, which may have more to do: a namespace must be emptied.
func (r *Reaper) delete(ctx context.Context, backend *tracker.Backend, ref tracker.Ref, obj metav1.Object, state *initialization.State) error {
	reason := "it was deleted while pending, and its finalizers are gone or out of time"
	if state.Result != nil {
		reason = state.Result.Message
	}
	version := obj.GetResourceVersion()
	err := r.inServedVersion(ctx, backend, obj, state, func(client metadata.ResourceInterface) error {
		return client.Delete(selfcall.WithAuditAnnotation(ctx, record.AuditFailed, reason), obj.GetName(), metav1.DeleteOptions{
			Preconditions:      &metav1.Preconditions{UID: &ref.UID, ResourceVersion: &version},
			GracePeriodSeconds: ptr.To[int64](0),
			PropagationPolicy:  ptr.To(metav1.DeletePropagationBackground),
		})
	})
	if apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
		// The object may be gone. Or no version is served, or the resource has no DELETE.
		err = backend.Storage.Delete(ctx, ref.Key, backend.New(), &storage.Preconditions{UID: &ref.UID, ResourceVersion: &version},
			rest.ValidateAllObjectFunc, nil, storage.DeleteOptions{})
		if storage.IsNotFound(err) || storage.IsInvalidObj(err) {
			return nil
		}
	}
	if err == nil {
		klog.FromContext(ctx).Info("Deleted a pending object", "resource", ref.Resource, "object", plaintext.Line(klog.KObj(obj).String()), "uid", ref.UID,
			"initializer", state.Head(), "outcome", record.OutcomeOf(state), "reason", plaintext.Line(reason))
	}
	return err
}

// skip moves past an expired step. It is a request, and not a write to storage, because it may be the reveal, which must be checked.
func (r *Reaper) skip(ctx context.Context, backend *tracker.Backend, ref tracker.Ref, obj metav1.Object, state *initialization.State) error {
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {
		ResourceVersion: obj.GetResourceVersion(),
		Annotations:     map[string]string{initialization.Annotation: fmt.Sprintf(`{"token":%q}`, state.Token)},
	}})
	if err != nil {
		return err
	}
	trouble := r.inServedVersion(ctx, backend, obj, state, func(client metadata.ResourceInterface) error {
		_, err := client.Patch(ctx, obj.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	if trouble == nil || apierrors.IsConflict(trouble) {
		return trouble
	}
	if apierrors.HasStatusCause(trouble, initialization.CauseDenied) {
		r.tracker.Retry(ref) // In case the denial could not be recorded.
		return nil
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), choreTimeout)
	defer cancel()
	_, _, err = r.tracker.Decide(ctx, backend, ref, rules.SkipFailed{Token: state.Token, Err: trouble})
	return cmp.Or(err, trouble)
}
