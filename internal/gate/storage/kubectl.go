package storage

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// kubectlDeleteKey marks the context of a list by which kubectl finds what to delete.
type kubectlDeleteKey struct{}

// warnOfHidden tells kubectl delete of the pending objects that its list would have had.
func (f *filtered) warnOfHidden(ctx context.Context, key string, options storage.ListOptions) {
	if ctx.Value(kubectlDeleteKey{}) == nil || options.Predicate.Continue != "" {
		return
	}
	options.Predicate.Label, options.Predicate.Limit = labelsOf(options).Add(isPending), 0
	options.ResourceVersion, options.ResourceVersionMatch = "", ""
	list := f.backend.NewList()
	err := f.Interface.GetList(ctx, key, options, list)
	left := 0
	if err == nil {
		err = meta.EachListItem(list, func(object runtime.Object) error {
			obj, err := meta.Accessor(object)
			if err == nil && obj.GetDeletionTimestamp() == nil {
				left++
			}
			return err
		})
	}

	var what string
	switch {
	case err != nil:
		what = "objects that are still initializing, if there are any, are not deleted and may appear later; to delete them"
	case left == 0:
		return
	case left == 1:
		what = "1 object that is still initializing is not deleted, and may appear later; to delete it"
	default:
		what = fmt.Sprintf("%d objects that are still initializing are not deleted, and may appear later; to delete them", left)
	}
	warning.AddWarning(ctx, "", plaintext.Line(what+", run: "+f.deleteCommand(ctx, options.Predicate)))
}

func (f *filtered) deleteCommand(ctx context.Context, predicate storage.SelectionPredicate) string {
	command := fmt.Sprintf("kubectl delete %s -l %s", f.backend.Resource, shellWord(predicate.Label.String()))
	if predicate.Field != nil && !predicate.Field.Empty() {
		command += " --field-selector " + shellWord(predicate.Field.String())
	}
	if namespace := request.NamespaceValue(ctx); namespace != "" {
		return command + " -n " + shellWord(namespace)
	}
	return command + " -A" // kubectl ignores it for a resource without namespaces.
}

func shellWord(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./=,") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
