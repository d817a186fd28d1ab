package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// storeStatus sees to it that an edit of status is not lost, and returns the mode for the write of the rest of content.
// An update ignores a status that is a subresource. That is written first, so that nobody sees the object without it.
func (t *turn) storeStatus(ctx context.Context, manager string, content []byte) (writeMode, error) {
	status, edited, err := editedField(t.base.raw, content, "status")
	if !edited {
		return writeMode{}, err
	}
	separate, err := t.group.client.hasStatusSubresource(ctx)
	for failures := 1; err != nil; failures++ {
		if err := t.waitOut(ctx, err, backoff(failures)); err != nil {
			return writeMode{}, err
		}
		separate, err = t.group.client.hasStatusSubresource(ctx)
	}
	if !separate {
		return writeMode{strict: true}, nil
	}
	doc, err := t.base.document()
	if err != nil {
		return writeMode{}, err
	}
	if doc.top["status"] = status; status == nil {
		delete(doc.top, "status")
	}
	return writeMode{}, t.amend(ctx, manager, writeMode{subresource: "status", strict: true}, doc.join(), nil)
}

// hasStatusSubresource asks discovery. A trial write would not tell: authorization refuses it either way.
func (c *client) hasStatusSubresource(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var list metav1.APIResourceList
	raw, err := c.rest.Get().AbsPath(c.prefix).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(raw, &list)
	}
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

// checkNamespaceEdit refuses an edit of a namespace's spec.finalizers, which an update ignores.
func checkNamespaceEdit(resource schema.GroupResource, before, after []byte) error {
	if resource != (schema.GroupResource{Resource: "namespaces"}) {
		return nil
	}
	_, edited, err := editedField(before, after, "spec")
	if edited {
		return errors.New("an initializer cannot change a namespace's spec.finalizers; use metadata.finalizers")
	}
	return err
}

// editedField returns a top-level field of after, and whether it differs from that of before.
func editedField(before, after []byte, name string) (value json.RawMessage, edited bool, err error) {
	var was, is fields
	if err := errors.Join(json.Unmarshal(before, &was), json.Unmarshal(after, &is)); err != nil {
		return nil, false, err
	}
	if bytes.Equal(was[name], is[name]) {
		return is[name], false, nil
	}
	var values [2]any // the order of keys is no edit
	for i, raw := range []json.RawMessage{was[name], is[name]} {
		if raw != nil {
			if err := utiljson.Unmarshal(raw, &values[i]); err != nil {
				return nil, false, err
			}
		}
	}
	return is[name], !reflect.DeepEqual(values[0], values[1]), nil
}
