package fairness

import (
	"context"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/util/flowcontrol"
	applyv1 "k8s.io/client-go/applyconfigurations/flowcontrol/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	flowcontrolclient "k8s.io/client-go/kubernetes/typed/flowcontrol/v1"
	"k8s.io/client-go/tools/cache"
)

// fixed is upstream's controller, with a configuration that no API serves.
type fixed struct {
	flowcontrol.Interface
	factory informers.SharedInformerFactory
}

func newFixed(seats int, schemas []flowcontrolv1.FlowSchema, levels []flowcontrolv1.PriorityLevelConfiguration) *fixed {
	factory := informers.NewSharedInformerFactory(nil, 0)
	for example, list := range map[runtime.Object]runtime.Object{
		&flowcontrolv1.FlowSchema{}:                 &flowcontrolv1.FlowSchemaList{Items: schemas},
		&flowcontrolv1.PriorityLevelConfiguration{}: &flowcontrolv1.PriorityLevelConfigurationList{Items: levels},
	} {
		factory.InformerFor(example, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformer(unchanging{list}, example, 0, nil)
		})
	}
	return &fixed{flowcontrol.New(factory, statusSink{}, seats), factory}
}

func (f *fixed) Run(stop <-chan struct{}) error {
	f.factory.Start(stop)
	defer f.factory.Shutdown()
	return f.Interface.Run(stop)
}

// unchanging is an informer's source that has one list and no events.
type unchanging struct{ list runtime.Object }

func (u unchanging) List(metav1.ListOptions) (runtime.Object, error) { return u.list, nil }

func (unchanging) Watch(metav1.ListOptions) (watch.Interface, error) {
	return watch.NewProxyWatcher(make(chan watch.Event)), nil
}

// IsWatchListSemanticsUnSupported makes the informer call List.
func (unchanging) IsWatchListSemanticsUnSupported() bool { return true }

// statusSink takes the controller's only write, a FlowSchema's status, which nobody could read.
type statusSink struct {
	flowcontrolclient.FlowcontrolV1Interface
}

func (statusSink) FlowSchemas() flowcontrolclient.FlowSchemaInterface { return schemaStatusSink{} }

type schemaStatusSink struct {
	flowcontrolclient.FlowSchemaInterface
}

func (schemaStatusSink) ApplyStatus(context.Context, *applyv1.FlowSchemaApplyConfiguration, metav1.ApplyOptions) (*flowcontrolv1.FlowSchema, error) {
	return &flowcontrolv1.FlowSchema{}, nil
}
