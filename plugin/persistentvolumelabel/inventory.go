package persistentvolumelabel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

// inventoryFile is a Source that reads a list of volumes. Volumes are created seldom, so it reads
// the file for each one, and an edit takes effect at once.
type inventoryFile string

// inventory maps a driver, and then a volume's ID, to where the volume is.
type inventory map[string]map[string]Topology

func (f inventoryFile) Lookup(_ context.Context, volume *corev1.PersistentVolume) (*Topology, error) {
	driver, id := identify(volume.Spec.PersistentVolumeSource)
	if driver == "" {
		return nil, nil
	}
	drivers, err := f.read()
	if err != nil || drivers[driver] == nil {
		return nil, err
	}
	topology, ok := drivers[driver][id]
	if !ok {
		return nil, fmt.Errorf("the inventory lists no volume %q of driver %q", id, driver)
	}
	return &topology, nil
}

func (f inventoryFile) read() (inventory, error) {
	data, err := os.ReadFile(string(f))
	if err != nil {
		return nil, fmt.Errorf("inventory: %w", err)
	}
	drivers, err := parseInventory(data)
	if err != nil {
		return nil, fmt.Errorf("inventory %s: %w", f, err)
	}
	return drivers, nil
}

func parseInventory(data []byte) (inventory, error) {
	var file struct {
		Volumes []struct {
			Driver   string `json:"driver"`
			ID       string `json:"id"`
			Topology `json:",inline"`
		} `json:"volumes"`
	}
	if err := manifest.Decode(bytes.NewReader(data), &file); err != nil {
		return nil, err
	}
	// An editor may have truncated the file a moment ago, and that must not let a volume through.
	if file.Volumes == nil {
		return nil, errors.New(`volumes is required; write "volumes: []" for none`)
	}
	drivers := inventory{}
	for i, v := range file.Volumes {
		if v.Driver == "" || v.ID == "" {
			return nil, fmt.Errorf("volumes[%d]: driver and id are required", i)
		}
		if _, repeated := drivers[v.Driver][v.ID]; repeated {
			return nil, fmt.Errorf("volumes[%d]: %q is listed twice", i, v.ID)
		}
		if err := v.validate(); err != nil {
			return nil, fmt.Errorf("volumes[%d]: %w", i, err)
		}
		if drivers[v.Driver] == nil {
			drivers[v.Driver] = map[string]Topology{}
		}
		drivers[v.Driver][v.ID] = v.Topology
	}
	return drivers, nil
}

// identify names a volume as an inventory does: by its CSI driver, or by the field of its built-in type.
func identify(s corev1.PersistentVolumeSource) (driver, id string) {
	switch {
	case s.CSI != nil:
		return s.CSI.Driver, s.CSI.VolumeHandle
	case s.AWSElasticBlockStore != nil:
		return "awsElasticBlockStore", s.AWSElasticBlockStore.VolumeID
	case s.AzureDisk != nil:
		return "azureDisk", s.AzureDisk.DataDiskURI
	case s.Cinder != nil:
		return "cinder", s.Cinder.VolumeID
	case s.GCEPersistentDisk != nil:
		return "gcePersistentDisk", s.GCEPersistentDisk.PDName
	case s.VsphereVolume != nil:
		return "vsphereVolume", s.VsphereVolume.VolumePath
	}
	return "", ""
}
