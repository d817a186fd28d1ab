package reaper

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// inServedVersion makes a request in the version in which the object was created or, if that is not served, in another.
func (r *Reaper) inServedVersion(ctx context.Context, backend *tracker.Backend, obj metav1.Object, state *initialization.State,
	request func(metadata.ResourceInterface) error,
) error {
	try := func(version string) error {
		return request(r.client.Resource(backend.Resource.WithVersion(version)).Namespace(obj.GetNamespace()))
	}
	err := try(state.Version)
	if !mayBeUnserved(err) || backend.Resource.Group == "" {
		return err
	}

	var group metav1.APIGroup
	if err := r.discovery.Get().AbsPath("/apis", backend.Resource.Group).Do(ctx).Into(&group); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	// A custom resource's stored version goes first, since it lacks no field.
	versions := []string{backend.New().GetObjectKind().GroupVersionKind().Version}
	for _, served := range group.Versions {
		if !slices.Contains(versions, served.Version) {
			versions = append(versions, served.Version)
		}
	}
	for _, version := range versions {
		if version != "" && version != state.Version && mayBeUnserved(err) {
			err = try(version)
		}
	}
	return err
}

// mayBeUnserved is also true if the object is gone, since the code is the same.
func mayBeUnserved(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.HasStatusCause(err, initialization.CauseDenied)
}
