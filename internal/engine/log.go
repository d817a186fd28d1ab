package engine

import (
	"errors"
	"strconv"

	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// logRef names an object in a log. klog escapes nothing in a reference, and some kinds allow any name.
func logRef(namespace, name string) klog.ObjectRef {
	quoted := strconv.Quote(name)
	return klog.KRef(namespace, quoted[1:len(quoted)-1])
}

func (o *object) logRef() klog.ObjectRef { return logRef(o.Namespace, o.Name) }

// oneLine makes an error fit to log. klog escapes nothing in a value that has a line break.
func oneLine(err error) error { return errors.New(plaintext.Line(err.Error())) }
