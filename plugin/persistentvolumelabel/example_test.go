package persistentvolumelabel_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/persistentvolumelabel"
)

// filers knows that every NFS server is in one zone.
type filers struct{}

func (filers) Lookup(_ context.Context, volume *corev1.PersistentVolume) (*persistentvolumelabel.Topology, error) {
	if volume.Spec.NFS == nil {
		return nil, nil
	}
	return &persistentvolumelabel.Topology{Zones: []string{"basement"}}, nil
}

// A server passes the result of WithSource to its admission options' ApplyTo.
func ExampleWithSource() {
	plugins := admission.NewPlugins()
	persistentvolumelabel.Register(plugins)
	plugin, err := plugins.InitPlugin(persistentvolumelabel.PluginName, nil, persistentvolumelabel.WithSource(filers{}))
	if err != nil {
		log.Fatal(err)
	}

	volume := &corev1.PersistentVolume{}
	volume.Spec.NFS = &corev1.NFSVolumeSource{Server: "filer-1", Path: "/data"}
	request := admission.NewAttributesRecord(volume, nil, schema.GroupVersionKind{}, "", "data",
		corev1.SchemeGroupVersion.WithResource("persistentvolumes"), "", admission.Create, nil, false, nil)
	if err := plugin.(admission.MutationInterface).Admit(context.Background(), request, nil); err != nil {
		log.Fatal(err)
	}
	fmt.Println(volume.Labels)
	// Output: map[topology.kubernetes.io/zone:basement]
}
