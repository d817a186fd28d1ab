package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/apis/apiserver/install"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/codec/manifest"
	"github.com/vestibule/vestibule/internal/workload"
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

// ReadConfig reads an AdmissionConfiguration for a registry's plugins. Without a file, every section is empty.
func ReadConfig(file string, plugins []string, declared ...workload.Shape) (Config, error) {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	sections, err := admission.ReadAdmissionConfiguration(nil, file, scheme)
	if err == nil && file != "" {
		err = checkSections(file, plugins)
	}
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", file, err)
	}
	workloads, err := readWorkloads(sections, declared)
	if err != nil {
		return Config{}, fmt.Errorf("%s: section %s: %w", file, workloadsSection, err)
	}
	return Config{sections, workloads}, nil
}

// checkSections finds what upstream's reader drops in silence. An unknown section is only a
// warning, since servers with different plugins may share a file, unless it is nearly the name of
// a plugin that has no section.
func checkSections(file string, plugins []string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	document, err := manifest.Document(bytes.NewReader(text))
	if err != nil {
		return err
	}
	var config apiserverv1.AdmissionConfiguration
	if err := json.Unmarshal(document, &config); err != nil {
		return err
	}
	known := append(slices.Clone(plugins), workloadsSection)
	seen := sets.New[string]()
	var unknown []string
	for i, section := range config.Plugins {
		switch name := section.Name; {
		case name == "":
			return fmt.Errorf("plugins[%d] has no name", i)
		case seen.Has(name):
			return fmt.Errorf("section %q appears twice", name)
		case slices.Contains(known, name):
			seen.Insert(name)
			if err := checkPath(section, filepath.Dir(file)); err != nil {
				return fmt.Errorf("section %q: %w", name, err)
			}
		default:
			unknown = append(unknown, name)
		}
	}
	unconfigured := slices.DeleteFunc(known, seen.Has)
	for _, name := range unknown {
		if meant := meantFor(name, unconfigured); meant != "" {
			return fmt.Errorf("section %q must be named %s", name, meant)
		}
		klog.Warningf("%s: section %q is ignored: it is neither a plugin nor %s", file, name, workloadsSection)
	}
	return nil
}

// checkPath comes first because upstream's reader ends the process, with a stack trace, at a file that it cannot read.
func checkPath(section apiserverv1.AdmissionPluginConfiguration, folder string) error {
	switch {
	case section.Path == "":
		return nil
	case section.Configuration != nil:
		return errors.New("set path or configuration, not both")
	case !filepath.IsAbs(section.Path):
		section.Path = filepath.Join(folder, section.Path)
	}
	_, err := os.ReadFile(section.Path)
	return err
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
