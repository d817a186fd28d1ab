package resourcequota

import (
	"bytes"
	"fmt"
	"io"

	upstream "k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	resourcequotaapi "k8s.io/apiserver/pkg/admission/plugin/resourcequota/apis/resourcequota"
	resourcequotav1 "k8s.io/apiserver/pkg/admission/plugin/resourcequota/apis/resourcequota/v1"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota/apis/resourcequota/validation"

	"github.com/vestibule/vestibule/internal/manifest"
)

// limitedResources may be consumed only where a quota covers them.
type limitedResources = []resourcequotaapi.LimitedResource

func loadConfig(r io.Reader) (limitedResources, error) {
	if r == nil {
		return nil, nil
	}
	documents, err := manifest.Documents(r)
	switch {
	case err != nil || len(documents) == 0:
		return nil, err
	case len(documents) > 1:
		return nil, fmt.Errorf("found %d documents, want one", len(documents))
	}
	// Upstream drops an unknown field, so a typing mistake would lift a limit. Every version has these fields.
	if err := manifest.Unmarshal(documents[0], &resourcequotav1.Configuration{}); err != nil {
		return nil, err
	}
	config, err := upstream.LoadConfiguration(bytes.NewReader(documents[0]))
	if err != nil {
		return nil, err
	}
	return config.LimitedResources, validation.ValidateConfiguration(config).ToAggregate()
}
