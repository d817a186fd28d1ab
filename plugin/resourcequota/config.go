package resourcequota

import (
	"bytes"
	"io"

	upstream "k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	resourcequotaapi "k8s.io/apiserver/pkg/admission/plugin/resourcequota/apis/resourcequota"
	resourcequotav1 "k8s.io/apiserver/pkg/admission/plugin/resourcequota/apis/resourcequota/v1"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota/apis/resourcequota/validation"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

// limitedResources may be consumed only where a quota covers them.
type limitedResources = []resourcequotaapi.LimitedResource

func loadConfig(r io.Reader) (limitedResources, error) {
	document, err := manifest.Document(r)
	if document == nil {
		return nil, err
	}
	// Upstream drops an unknown field, so a typing mistake would lift a limit. Every version has these fields.
	if err := manifest.Unmarshal(document, &resourcequotav1.Configuration{}); err != nil {
		return nil, err
	}
	config, err := upstream.LoadConfiguration(bytes.NewReader(document))
	if err != nil {
		return nil, err
	}
	return config.LimitedResources, validation.ValidateConfiguration(config).ToAggregate()
}
