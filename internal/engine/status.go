package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// storeStatus sees to it that an edit of status is not lost, and says how to write the rest of result.
// An update ignores a status that is a subresource. That is written first, so that nobody sees the object without it.
func (t *turn) storeStatus(ctx context.Context, manager string, result *object) (update, error) {
	how := update{manager: manager}
	if t.base.sameField(result, "status") {
		return how, nil
	}
	separate, err := t.task.client.hasStatusSubresource(ctx)
	for pause := newBackoff(); err != nil; {
		if err := t.waitOut(ctx, err, pause()); err != nil {
			return how, err
		}
		separate, err = t.task.client.hasStatusSubresource(ctx)
	}
	if !separate {
		return update{manager: manager, strict: true}, nil
	}
	content := t.base.content()
	content.fields = maps.Clone(content.fields)
	if content.fields["status"] = result.fields["status"]; content.fields["status"] == nil {
		delete(content.fields, "status")
	}
	return how, t.storeWithinStep(ctx, update{manager: manager, subresource: "status", strict: true}, content)
}

// hasStatusSubresource asks discovery. A trial write would not tell: authorization refuses it either way.
func (c *client) hasStatusSubresource(ctx context.Context) (bool, error) {
	var list metav1.APIResourceList
	err := c.rest.Get().AbsPath(c.prefix).Timeout(10 * time.Second).Do(ctx).Into(&list)
	serves := func(name string) bool {
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
	}
	if err == nil && !serves(c.resource.Resource) {
		err = errors.New("it does not list the resource")
	}
	if err != nil {
		return false, fmt.Errorf("asking %s where status is stored: %w", c.prefix, err)
	}
	return serves(c.resource.Resource + "/status"), nil
}
