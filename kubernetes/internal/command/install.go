package command

import (
	"context"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"

	"github.com/vestibule/vestibule/internal/gate"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/kube"
	"github.com/vestibule/vestibule/internal/server/pendingnamespace"
	"github.com/vestibule/vestibule/kubernetes/internal/hidden"
	"github.com/vestibule/vestibule/options"
)

// install puts the gate in the three servers that kube-apiserver is. The aggregator is the top one.
func install(g *options.Gate, config *app.Config) error {
	top, extensions := config.Aggregator.GenericConfig, config.ApiExtensions
	objects, err := hidden.New(top.LoopbackClientConfig, top.SharedInformerFactory, config.KubeAPIs.ControlPlane.Generic.MergedResourceConfig)
	if err != nil {
		return err
	}
	namespaces, err := pendingnamespace.NewRule(top.LoopbackClientConfig, top)
	if err != nil {
		return err
	}
	top.AdmissionControl = admission.NewChainHandler(butForUpkeep{namespaces}, top.AdmissionControl, objects)
	if err := top.AddPostStartHook("start-vestibule-hidden-objects", func(ctx server.PostStartHookContext) error {
		go objects.Run(ctx)
		return nil
	}); err != nil {
		return err
	}
	return g.Install(top,
		options.WithDelegate(config.KubeAPIs.ControlPlane.Generic),
		options.WithDelegate(&extensions.GenericConfig.Config),
		options.WithCustomResources(&extensions.ExtraConfig.CRDRESTOptionsGetter),
		func(chain *gate.Chain) { chain.Cluster = &gate.Cluster{Pending: objects.Observe} })
}

// butForUpkeep lets the cluster's controllers update and delete what is in a pending namespace: to count its quota, or to empty it.
type butForUpkeep struct{ admission.ValidationInterface }

func (r butForUpkeep) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if inflight.From(ctx).Own || a.GetOperation() != admission.Create && a.GetUserInfo() != nil && kube.IsSystem(a.GetUserInfo()) {
		return nil
	}
	return r.ValidationInterface.Validate(ctx, a, o)
}
