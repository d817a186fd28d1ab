package kubectl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/inspect/explain/explanation"
	"github.com/vestibule/vestibule/internal/outage"
)

func (p *program) explainCommand() *cobra.Command {
	return p.manifestCommand(&cobra.Command{
		Use:   "explain -f FILE",
		Short: "Show what admission would do to a manifest, and store nothing",
		Long: `Show what admission would do to a manifest: each plugin that acts and what it
changes, who refuses and why, the initializers that would run, and the checks
that it would wait for.

This is a server-side dry run of a create or, if the object exists, of an apply.
Exits with 2 if any object would be refused.`,
		Example: "  kubectl vestibule explain -f web.yaml\n  kubectl vestibule explain -f web.yaml --as=alice -o yaml",
	}, p.explain)
}

func (p *program) explain(ctx context.Context, c *cluster, objects []*unstructured.Unstructured) error {
	reports := []*report{}
	var errs []error
	refused := 0
	for _, obj := range objects {
		r, err := c.dryRun(ctx, obj)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s %q: %w", obj.GetKind(), obj.GetName(), err))
			continue
		}
		if r.Refusal != nil {
			refused++
		}
		if reports = append(reports, r); p.format == "" {
			r.print(p.Out)
		}
	}
	if p.format != "" {
		errs = append(errs, printData(p.Out, p.format, map[string][]*report{"items": reports}))
	}
	if err := errors.Join(errs...); err != nil || refused == 0 {
		return err
	}
	return refusedf("%d of %d objects would be refused", refused, len(objects))
}

func (c *cluster) dryRun(ctx context.Context, obj *unstructured.Unstructured) (*report, error) {
	t, err := c.targetOf(obj)
	if err != nil {
		return nil, err
	}
	r := &report{APIVersion: obj.GetAPIVersion(), Kind: t.kind, Namespace: t.namespace, Name: cmp.Or(t.name, obj.GetGenerateName()), Operation: "create"}
	r.target = target{t.resource, r.Name}

	client, err := c.restClient(r)
	if err != nil {
		return nil, err
	}
	req := client.Post().SetHeader("Content-Type", runtime.ContentTypeJSON)
	// A user who may create but not get is shown a create, whose answer says if the object exists.
	if _, err := c.get(ctx, t); err == nil {
		r.Operation = "update"
		req = client.Patch(types.ApplyYAMLPatchType).Name(t.name).Param("force", "true")
	}
	manifest, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	result := t.submit(req, manifest, "kubectl").Param("dryRun", metav1.DryRunAll).SetHeader("Accept", explanation.MediaType+","+runtime.ContentTypeJSON).Do(ctx)
	return r, r.read(result.Raw())
}

// read takes in the answer to a dry run, explained or not.
func (r *report) read(body []byte, requestErr error) error {
	var e explanation.Explanation
	if json.Unmarshal(body, &e) == nil && e.APIVersion == explanation.APIVersion && e.Kind == explanation.Kind {
		r.Explained, r.Steps, r.Initializers, body = true, e.Steps, e.Initializers, e.Response
	}
	if requestErr != nil {
		status := &metav1.Status{}
		if json.Unmarshal(body, status) != nil || status.Kind != "Status" {
			return requestErr
		}
		// An outage is no verdict on the object, unless it is a plugin's.
		if (outage.Code(status.Code) || status.Code == http.StatusUnauthorized) && r.refuser() == "" {
			return &apierrors.StatusError{ErrStatus: *status}
		}
		r.Refusal = status
		return nil
	}
	var obj metav1.PartialObjectMetadata
	if err := json.Unmarshal(body, &obj); err != nil {
		return fmt.Errorf("the server's answer is not an object: %w", err)
	}
	r.Object = body
	state, err := initialization.Read(&obj)
	if state != nil {
		r.Initializers = state.Pending
	}
	return err
}
