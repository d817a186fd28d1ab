package crd

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	informers "k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/endpoints/discovery"

	"github.com/vestibule/vestibule/standalone/internal/controller"
)

// PublishGroups keeps the groups of established CRDs in the unaggregated form of /apis.
// The server for custom resources maintains every other discovery document itself.
func PublishGroups(informer informers.CustomResourceDefinitionInformer, root discovery.GroupManager) error {
	lister := informer.Lister()
	_, err := informer.Informer().AddEventHandler(controller.OnChange(func(obj metav1.Object) {
		name := obj.(*v1.CustomResourceDefinition).Spec.Group
		crds, _ := lister.List(labels.Everything()) // A cache cannot fail.
		if group := describeGroup(name, crds); len(group.Versions) > 0 {
			root.AddGroup(group)
		} else {
			root.RemoveGroup(name)
		}
	}))
	return err
}

func describeGroup(name string, crds []*v1.CustomResourceDefinition) metav1.APIGroup {
	var versions []string
	for _, crd := range crds {
		if crd.Spec.Group != name || !apihelpers.IsCRDConditionTrue(crd, v1.Established) {
			continue
		}
		for _, v := range crd.Spec.Versions {
			if v.Served {
				versions = append(versions, v.Name)
			}
		}
	}
	slices.SortFunc(versions, func(a, b string) int { return version.CompareKubeAwareVersionStrings(b, a) })
	group := metav1.APIGroup{Name: name}
	for _, v := range slices.Compact(versions) {
		group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: name + "/" + v, Version: v})
		group.PreferredVersion = group.Versions[0]
	}
	return group
}
