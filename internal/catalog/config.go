package catalog

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/apis/apiserver/install"

	"github.com/vestibule/vestibule/internal/manifest"
	"github.com/vestibule/vestibule/plugin/workload"
)

// workloadsSection names the entry of the configuration file that declares shapes.
// It is shared by all plugins, and is not one itself.
const workloadsSection = "Workloads"

// Config is an admission configuration file.
type Config struct {
	admission.ConfigProvider
	// Workloads holds the shapes declared in code and those in the file.
	Workloads *workload.Set
}

// ReadConfig reads an AdmissionConfiguration. Without a file, every section is empty.
func ReadConfig(file string, declared ...workload.Shape) (Config, error) {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	sections, err := admission.ReadAdmissionConfiguration(nil, file, scheme)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", file, err)
	}
	workloads, err := readWorkloads(sections, declared)
	if err != nil {
		return Config{}, fmt.Errorf("%s: section %s: %w", file, workloadsSection, err)
	}
	return Config{sections, workloads}, nil
}

func readWorkloads(sections admission.ConfigProvider, declared []workload.Shape) (*workload.Set, error) {
	reader, err := sections.ConfigFor(workloadsSection)
	if err != nil {
		return nil, err
	}
	var section struct {
		Shapes []workload.Shape `json:"shapes"`
	}
	if err := manifest.Decode(reader, &section); err != nil {
		return nil, err
	}
	return workload.NewSet(slices.Concat(declared, section.Shapes)...)
}
