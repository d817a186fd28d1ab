package sample

import (
	"github.com/vestibule/vestibule/internal/sample/api"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/plugin/workload"
)

// ConfigureAdmission tells the admission plugins what they need to know about Workloads.
func ConfigureAdmission(o *options.AdmissionOptions) {
	o.DeclareWorkloads(workload.Typed(
		workload.Shape{
			Group: api.GroupName, Resource: "workloads",
			PodTemplate: "spec.template", ClaimTemplates: "spec.volumeClaimTemplates", Replicas: "spec.replicas",
		},
		func(w *api.Workload) workload.Parts {
			return workload.Parts{PodTemplate: &w.Spec.Template, ClaimTemplates: w.Spec.VolumeClaimTemplates, Replicas: &w.Spec.Replicas}
		}))
}
