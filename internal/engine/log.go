package engine

import (
	"context"
	"errors"
	"strconv"

	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// logging returns a context whose logger names o. klog escapes nothing in a reference, and some kinds allow any name.
func logging(ctx context.Context, o *object) context.Context {
	quoted := strconv.Quote(o.Name)
	return klog.NewContext(ctx, klog.LoggerWithValues(klog.FromContext(ctx), "object", klog.KRef(o.Namespace, quoted[1:len(quoted)-1])))
}

// oneLine makes an error fit to log. klog escapes nothing in a value that has a line break.
func oneLine(err error) error { return errors.New(plaintext.Line(err.Error())) }
