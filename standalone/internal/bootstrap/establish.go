package bootstrap

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	"k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions"
	"k8s.io/apiextensions-apiserver/pkg/controller/establish"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
)

// ResumeCRDs establishes the CRDs whose names were accepted just before a server stopped. Upstream's controller
// hears only of updates, so it would never come back to them. ResumeCRDs returns when none is left, or ctx ends.
func ResumeCRDs(ctx context.Context, config *rest.Config) error {
	client, err := clientset.NewForConfig(config)
	if err != nil {
		return err
	}
	factory := externalversions.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	crds := factory.Apiextensions().V1().CustomResourceDefinitions()
	controller := establish.NewEstablishingController(crds, client.ApiextensionsV1())
	factory.Start(ctx.Done())
	go controller.RunWithContext(ctx)
	factory.WaitForCacheSync(ctx.Done())

	return retry(ctx, func() error {
		all, err := crds.Lister().List(labels.Everything())
		for _, crd := range all {
			established := apihelpers.FindCRDCondition(crd, apiextensionsv1.Established)
			if established != nil && established.Reason == "Installing" && apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.NamesAccepted) {
				controller.QueueCRD(crd.Name, 0)
				err = errors.Join(err, fmt.Errorf("the CRD %s is not established", crd.Name))
			}
		}
		return err
	})
}
