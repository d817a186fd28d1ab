package kubectl

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// completionTimeout keeps a slow server from hanging the shell.
const completionTimeout = 5 * time.Second

// completer returns candidates for the word being typed. A failure just leaves fewer.
type completer func(ctx context.Context, c *cluster, args []string, word string) []string

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	utilruntime.Must(cmd.RegisterFlagCompletionFunc(name, complete))
}

func (p *program) completion(complete completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		p.flags.Timeout = new(completionTimeout.String())
		c, err := p.connect()
		if err != nil {
			return matching(nil, word)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		return matching(complete(ctx, c, args, word), word)
	}
}

func matching(candidates []string, word string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(candidates, func(candidate string) bool {
		return !strings.HasPrefix(candidate, word) || candidate != plaintext.Line(candidate)
	}), cobra.ShellCompDirectiveNoFileComp
}

func completeTypes(_ context.Context, c *cluster, args []string, _ string) (names []string) {
	if len(args) > 0 {
		return nil
	}
	resources, _ := c.gateable()
	for _, r := range resources {
		names = append(names, r.GroupResource().String())
	}
	return names
}

// completeObjects offers pending objects and those with a staged change, as TYPE/NAME or as the NAME after a TYPE.
func completeObjects(ctx context.Context, c *cluster, args []string, word string) (names []string) {
	resourceType, _, typed := strings.Cut(word, "/")
	prefix := resourceType + "/"
	switch {
	case len(args) == 0 && !typed:
		s, _ := c.searchAll(ctx)
		for _, pending := range s.summaries() {
			names = append(names, pending.target.String())
		}
		return names
	case len(args) == 1 && !strings.Contains(args[0], "/"):
		resourceType, prefix = args[0], ""
	case len(args) > 0:
		return nil
	}
	r, err := c.resource(resourceType)
	if err != nil {
		return nil
	}
	for _, l := range c.listWaiting(ctx, r) {
		names = append(names, l.names(prefix)...)
	}
	return names
}

func completeStep(ctx context.Context, c *cluster, args []string, _ string) []string {
	t, err := c.target(args)
	if err != nil {
		return nil
	}
	s, _ := c.summary(ctx, t)
	if s.atChecks() {
		return s.openChecks()
	}
	return strings.Fields(s.Initializer)
}

func completeNamespaces(ctx context.Context, c *cluster, _ []string, _ string) []string {
	return c.list(ctx, resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("namespaces")}, metav1.ListOptions{}).names("")
}

func (l listing) names(prefix string) (names []string) {
	if l.err != nil {
		return nil
	}
	for _, item := range l.list.Items {
		names = append(names, prefix+item.Name)
	}
	return names
}

func (p *program) completeContexts(_ *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
	config, _ := p.flags.ToRawKubeConfigLoader().RawConfig()
	return matching(slices.Sorted(maps.Keys(config.Contexts)), word)
}
