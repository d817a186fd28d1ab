package kubectl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/outage"
)

type resendOptions struct {
	*program
	wait    bool
	timeout time.Duration
}

func (p *program) resendCommand() *cobra.Command {
	o := &resendOptions{program: p}
	cmd := &cobra.Command{
		Use:   "resend TYPE/NAME",
		Short: "Send a change that has passed its checks again, so that it takes effect",
		Long: `Send a staged change again, as you, so that it takes effect. It needs no manifest.

Nothing is sent while a check is open, so you can still approve it. Exits with 0 once
the change has taken effect, 2 if it is refused or has ended, and 3 if it still waits.`,
		Example: "  kubectl vestibule resend workload/web\n  kubectl vestibule resend --wait workload/web --timeout=1h",
		PreRunE: checkTimeout(&o.timeout),
	}
	cmd.Flags().BoolVar(&o.wait, "wait", false, "First wait for the checks, however long they take")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "How long the whole command may take; 0 leaves it to the checks' own deadlines")
	return p.objectCommand(cmd, o.run)
}

func (o *resendOptions) run(ctx context.Context, c *cluster, t target) error {
	ctx, cancel := watchtools.ContextWithOptionalTimeout(ctx, o.timeout)
	defer cancel()
	s, err := c.summary(ctx, t)
	switch {
	case err != nil:
		return err
	case !s.live():
		return fmt.Errorf("%s is a new object, which appears by itself; to wait for that, run: kubectl vestibule wait %s", t, t.arguments())
	case s.Change == nil:
		return s.nothingStaged()
	}
	if _, err := c.review(ctx, t, ""); apierrors.IsForbidden(err) { // Better to hear of it before the wait.
		return fmt.Errorf("a resend must read the change: %w", err)
	}
	s, err = o.seeThrough(ctx, c, s.changeIn(s))
	switch {
	case err != nil:
		return err
	case s.Phase == phaseStaged && !o.wait:
		return s.stillWaits("; with --wait, this command waits for that")
	}
	return o.conclude(s, o.timeout)
}

// seeThrough returns what has become of the change that s has, and of no other.
func (o *resendOptions) seeThrough(ctx context.Context, c *cluster, s summary) (_ summary, err error) {
	for tries := 0; ; tries++ {
		if o.wait && s.Phase == phaseStaged && !s.passed() {
			if s, err = o.awaitPass(ctx, c, s, newProgress(o.ErrOut)); err != nil {
				return s, err
			}
		}
		if !s.passed() {
			return s, nil
		}
		changed, sendErr := o.send(ctx, c, s)
		if sendErr == nil {
			return s.changeIn(summarize(s.target.resource, changed)), nil
		}
		later, err := c.summary(ctx, s.target)
		switch {
		case apierrors.IsNotFound(err):
			return s.removed(), nil
		case err != nil:
			return s, errors.Join(sendErr, err)
		case isStaged(sendErr) && later.Phase == phaseStaged && later.Change.ID != s.Change.ID:
			return s, errors.Join(refusedf("%s is not changed: it was edited after the checks opened, so they have not passed this; send the change anew", s.target), c.withdraw(ctx, s.target))
		case later.object.ResourceVersion != s.object.ResourceVersion && tries < maxRetries:
			s = s.changeIn(later)
		case outage.Is(sendErr) || apierrors.IsUnauthorized(sendErr):
			return s, fmt.Errorf("sending the change to %s: %w", s.target, sendErr)
		default:
			return s, refusedf("%s is not changed: %w", s.target, sendErr)
		}
	}
}

// send writes the change onto the very state of the object in which it has passed. If that has moved on, it fails.
func (o *resendOptions) send(ctx context.Context, c *cluster, s summary) (*metav1.PartialObjectMetadata, error) {
	r, err := c.review(ctx, s.target, "")
	if err != nil {
		return nil, err
	}
	if r.before == nil || r.before.GetResourceVersion() != s.object.ResourceVersion {
		return nil, errors.New("other writes keep coming between; try again")
	}
	patch := difference(withoutBookkeeping(r.before), withoutBookkeeping(r.after))
	if r.RequestSubResource == "scale" {
		if patch, err = asScale(patch); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
	}
	body, err := json.Marshal(ifAt(s.object.ResourceVersion, patch...))
	if err != nil {
		return nil, err
	}
	request := func() *rest.Request {
		req := r.target.direct(c.writer.Patch(types.JSONPatchType)).Name(s.Name).Body(body).MaxRetries(0).
			Param("fieldManager", ownManager).Param(initialization.IncludeUninitialized, "true") // so that it is not held
		if r.RequestSubResource != "" {
			req.SubResource(r.RequestSubResource)
		}
		return req
	}
	if r.RequestSubResource == "" {
		if err := r.rehearse(ctx, request()); err != nil {
			return nil, err
		}
	}
	if err := request().Do(ctx).Error(); err != nil {
		return nil, err
	}
	changed, err := c.handBack(ctx, s)
	if err != nil {
		printLine(o.ErrOut, "Warning: the field manager %s may still own the changed fields: %v", ownManager, err)
		changed = s.object.DeepCopy()
	}
	delete(changed.Annotations, initialization.Staged) // What is staged by now is another change.
	return changed, nil
}

// rehearse refuses a request of which the mutators would make another change than the one that has passed, and so replace that.
func (r *review) rehearse(ctx context.Context, req *rest.Request) error {
	result := &unstructured.Unstructured{}
	if err := req.Param("dryRun", metav1.DryRunAll).WarningHandler(rest.NoWarnings{}).Do(ctx).Into(result); err != nil {
		return err
	}
	for _, op := range difference(r.after, result) {
		if path := strings.Split(op.Path, "/")[1:]; path[0] != "metadata" && path[0] != "status" {
			return apierrors.NewBadRequest(fmt.Sprintf("admission would give %s another value than the checks have passed; send the original request again", strings.Join(path, ".")))
		}
	}
	return nil
}

// handBack leaves the fields that a resend has set to the managers that they had in s. Otherwise the next server-side apply would conflict.
func (c *cluster) handBack(ctx context.Context, s summary) (*metav1.PartialObjectMetadata, error) {
	for tries := 0; ; tries++ {
		obj, err := c.get(ctx, s.target)
		if err != nil || obj.UID != s.UID || !slices.ContainsFunc(obj.ManagedFields, isOwn) {
			return obj, err
		}
		managers := handedBack(s.object.ManagedFields, obj.ManagedFields)
		if len(managers) == 0 { // An empty list would be taken for no edit.
			return obj, nil
		}
		patch, err := json.Marshal(ifAt(obj.ResourceVersion, operation{"add", "/metadata/managedFields", managers}))
		if err != nil {
			return nil, err
		}
		obj, err = s.target.in(c.reader).Patch(ctx, s.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: ownManager})
		if !apierrors.IsInvalid(err) || tries == maxRetries {
			return obj, err
		}
	}
}

func isOwn(e metav1.ManagedFieldsEntry) bool { return e.Manager == ownManager && e.Subresource == "" }

// handedBack returns the entries as they were before a resend, but for those of managers that have written since.
func handedBack(before, now []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	entries := slices.Clone(before)
	for _, e := range now {
		i := slices.IndexFunc(entries, func(old metav1.ManagedFieldsEntry) bool {
			return old.Manager == e.Manager && old.Operation == e.Operation && old.Subresource == e.Subresource && old.APIVersion == e.APIVersion
		})
		if i < 0 {
			entries = append(entries, e)
		} else if e.Subresource != "" || !e.Time.Equal(entries[i].Time) {
			entries[i] = e
		}
	}
	return slices.DeleteFunc(entries, isOwn)
}
