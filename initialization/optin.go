package initialization

import (
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// IncludeUninitialized is the query parameter that, set to true, shows pending objects
// to a read and makes a create return at once.
const IncludeUninitialized = "includeUninitialized"

// OptIn returns a copy of config whose clients see pending objects.
// Their creates return the pending object at once instead of waiting for the reveal.
func OptIn(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return optIn{next} })
	return config
}

type optIn struct{ next http.RoundTripper }

var _ utilnet.RoundTripperWrapper = optIn{}

func (o optIn) RoundTrip(req *http.Request) (*http.Response, error) {
	target := *req.URL
	query := target.Query()
	query.Set(IncludeUninitialized, "true")
	target.RawQuery = query.Encode()
	req = req.WithContext(req.Context())
	req.URL = &target
	return o.next.RoundTrip(req)
}

func (o optIn) WrappedRoundTripper() http.RoundTripper { return o.next }
