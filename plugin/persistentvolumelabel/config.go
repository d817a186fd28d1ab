package persistentvolumelabel

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

type configuration struct {
	// Inventory is the path of a file that lists volumes.
	Inventory string `json:"inventory,omitempty"`
	// CSI lists the drivers whose volumes say where they are.
	CSI []csiAttributes `json:"csi,omitempty"`
}

func loadConfig(r io.Reader) ([]Source, error) {
	var config configuration
	if err := manifest.Decode(r, &config); err != nil {
		return nil, err
	}
	var sources []Source
	if config.Inventory != "" {
		if _, err := inventoryFile(config.Inventory).read(); err != nil {
			return nil, err
		}
		sources = append(sources, inventoryFile(config.Inventory))
	}
	for i, c := range config.CSI {
		switch {
		case c.Driver == "":
			return nil, fmt.Errorf("csi[%d].driver is required", i)
		case c.ZoneAttribute == "" && c.RegionAttribute == "":
			return nil, fmt.Errorf("csi[%d]: set zoneAttribute or regionAttribute", i)
		case slices.ContainsFunc(config.CSI[:i], func(earlier csiAttributes) bool { return earlier.Driver == c.Driver }):
			return nil, fmt.Errorf("csi[%d].driver: %q is listed twice", i, c.Driver)
		}
		sources = append(sources, c)
	}
	return sources, nil
}

// csiAttributes is a Source that reads the volumeAttributes of one driver's volumes.
type csiAttributes struct {
	Driver          string `json:"driver"`
	ZoneAttribute   string `json:"zoneAttribute,omitempty"`
	RegionAttribute string `json:"regionAttribute,omitempty"`
}

func (c csiAttributes) Lookup(_ context.Context, volume *corev1.PersistentVolume) (*Topology, error) {
	csi := volume.Spec.CSI
	if csi == nil || csi.Driver != c.Driver {
		return nil, nil
	}
	for _, name := range []string{c.ZoneAttribute, c.RegionAttribute} {
		if name != "" && csi.VolumeAttributes[name] == "" {
			return nil, fmt.Errorf("spec.csi.volumeAttributes[%s] is required for driver %q", name, c.Driver)
		}
	}
	t := &Topology{}
	if c.ZoneAttribute != "" {
		t.Zones = strings.Split(csi.VolumeAttributes[c.ZoneAttribute], zoneSeparator)
	}
	if c.RegionAttribute != "" {
		t.Region = csi.VolumeAttributes[c.RegionAttribute]
	}
	return t, nil
}
