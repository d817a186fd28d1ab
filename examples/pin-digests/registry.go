package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/vestibule/vestibule/initialization/runner"
)

const manifestTypes = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " +
	"application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"

var (
	// reference matches REPOSITORY[:TAG][@DIGEST], and nothing that could lead a URL elsewhere.
	reference = regexp.MustCompile(`^([a-z0-9]+(?:(?:[._/]|__|-+)[a-z0-9]+)*)(?::(\w[\w.-]{0,127}))?(@sha256:[a-f0-9]{64})?$`)
	digest    = regexp.MustCompile(`^sha256:[a-f0-9]{64}$`)

	client = &http.Client{
		Timeout:       10 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
)

// registry speaks the OCI distribution API, without authentication.
type registry struct{ base *url.URL }

// pin returns image with a digest. What the creator must mend is a rejection; any other error is retried.
func (r registry) pin(ctx context.Context, image string) (string, error) {
	path, ours := strings.CutPrefix(image, r.base.Host+"/")
	parts := reference.FindStringSubmatch(path)
	if !ours || parts == nil {
		return "", runner.Reject(fmt.Errorf("image %q is not of the form %s/REPOSITORY:TAG", image, r.base.Host))
	}
	repository, tag, pinned := parts[1], cmp.Or(parts[2], "latest"), parts[3] != ""
	if pinned {
		return image, nil
	}

	req, err := http.NewRequestWithContext(ctx, http.MethodHead, r.base.JoinPath("v2", repository, "manifests", tag).String(), nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Accept", manifestTypes)
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	found := resp.Header.Get("Docker-Content-Digest")
	switch {
	case resp.StatusCode == http.StatusNotFound:
		return "", runner.Reject(fmt.Errorf("image %q does not exist", image))
	case resp.StatusCode != http.StatusOK || !digest.MatchString(found):
		return "", fmt.Errorf("the registry answered %s, and no digest, for %s", resp.Status, image)
	}
	return image + "@" + found, nil
}
