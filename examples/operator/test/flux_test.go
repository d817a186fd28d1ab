package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/utils"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	examplev1 "github.com/vestibule/vestibule/examples/operator/api/v1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/vestibuletest"
)

const fluxSetup = `
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: slow}
initializers:
- {name: slow.example.com, rules: [{apiGroups: [example.com], apiVersions: ["*"], resources: ["*"]}]}
checks:
- {name: slow.example.com, rules: [{apiGroups: [example.com], apiVersions: ["*"], resources: ["*"]}]}
`

// With force, Flux deletes an object and creates it again when a dry run gets 409, 422 or "is immutable".
func TestFluxDeletesNothing(t *testing.T) {
	t.Parallel()
	ctx, verdicts := t.Context(), make(chan error)
	await := func(ctx context.Context) error {
		select {
		case err := <-verdicts:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	server := vestibuletest.Start(t, vestibuletest.Config{CRDs: os.DirFS(crds), Args: []string{"--initializer-wait=1s"}, Admission: func(o *options.AdmissionOptions) {
		resource := examplev1.GroupVersion.WithResource("databases")
		o.AddInitializer(runner.New("slow.example.com", resource, func(ctx context.Context, _ *runner.Request, db *examplev1.Database) error {
			db.Spec.Version = "17"
			return await(ctx)
		}))
		o.AddCheck(runner.NewCheck("slow.example.com", resource, func(ctx context.Context, _ *runner.CheckRequest, _, _ *examplev1.Database) error {
			return await(ctx)
		}))
	}})
	admin := newClient(t, server.Admin())
	create(t, admin, fluxSetup)

	// Without Retry-After an apply returns when its hold ends, as it otherwise would after ten holds.
	config := server.Admin()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return noRetry{next} })
	var deletions atomic.Int32
	applier := ssa.NewResourceManager(interceptor.NewClient(newClient(t, config), interceptor.Funcs{
		Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error {
			deletions.Add(1)
			return errors.New("the test keeps the database")
		},
	}), nil, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
	apply := func(sizeMiB int) (ssa.Action, error) {
		objects, err := utils.ReadObjects(strings.NewReader(fmt.Sprintf(
			"apiVersion: example.com/v1\nkind: Database\nmetadata: {namespace: default, name: orders}\nspec: {sizeMiB: %d}", sizeMiB)))
		must(t, err)
		changes, err := applier.ApplyAllStaged(ctx, objects, ssa.ApplyOptions{Force: true})
		if err != nil {
			return "", err
		}
		return changes.Entries[0].Action, nil
	}
	fails := func(sizeMiB int, cause metav1.CauseType) {
		t.Helper()
		until(t, fmt.Sprint("an apply fails with ", cause), func() bool {
			_, err := apply(sizeMiB)
			return apierrors.HasStatusCause(err, cause)
		})
	}
	db := database("orders", 0)
	settles := func(sizeMiB int) {
		t.Helper()
		until(t, "an apply changes nothing", func() bool {
			action, _ := apply(sizeMiB)
			return action == ssa.UnchangedAction
		})
		must(t, admin.Get(ctx, client.ObjectKeyFromObject(db), db))
		equal(t, "the live spec", examplev1.DatabaseSpec{SizeMiB: int64(sizeMiB), Version: "17"}, db.Spec)
	}

	for range 2 { // The object waits for the initializer, and then for the check.
		for _, sizeMiB := range []int{1, 1, 9} {
			fails(sizeMiB, initialization.CauseUninitialized)
		}
		verdicts <- nil
	}
	settles(1)

	fails(2, initialization.CauseStaged)
	fails(2, initialization.CauseStaged)
	settles(1) // The manifest is reverted while the change is staged.
	verdicts <- nil
	settles(2)

	fails(3, initialization.CauseStaged)
	verdicts <- runner.Reject(apierrors.NewConflict(examplev1.GroupVersion.WithResource("databases").GroupResource(), "orders", errors.New("the size is immutable")))
	fails(3, initialization.CauseCheckRejected)
	fails(3, initialization.CauseCheckRejected)
	settles(2)
	equal(t, "the deletions", 0, deletions.Load())

	// A manifest that breaks the schema gets 422 from any server, which shows that force is on.
	_, err := apply(-1)
	equal(t, fmt.Sprint("the deletions after ", err), 1, deletions.Load())
}

type noRetry struct{ http.RoundTripper }

func (n noRetry) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := n.RoundTripper.RoundTrip(req)
	if err == nil {
		reply.Header.Del("Retry-After")
	}
	return reply, err
}
