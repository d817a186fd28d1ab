package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	adminUser             = "admin"
	schedulerUser         = "system:kube-scheduler"
	controllerManagerUser = "system:kube-controller-manager"
)

// Admin returns the configuration of a client in system:masters. No client is rate-limited.
func (c *Cluster) Admin() *rest.Config { return c.User(adminUser) }

// User returns the configuration of a user's client: with its token if Config.Users names it, and
// otherwise the administrator's, impersonating the user and groups.
func (c *Cluster) User(name string, groups ...string) *rest.Config {
	if token, ok := c.tokens[name]; ok && len(groups) == 0 {
		return c.withToken(token)
	}
	config := c.Admin()
	config.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: groups}
	return config
}

// ServiceAccount returns the configuration of a client that holds a token of an existing service
// account.
func (c *Cluster) ServiceAccount(ctx context.Context, namespace, name string) (*rest.Config, error) {
	client, err := corev1client.NewForConfig(c.Admin())
	if err != nil {
		return nil, err
	}
	token, err := client.ServiceAccounts(namespace).CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return c.withToken(token.Status.Token), nil
}

func (c *Cluster) withToken(token string) *rest.Config {
	return &rest.Config{Host: c.URL, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: c.CA.PEM}, QPS: -1}
}

// Kubeconfig writes a client's configuration to a new file in the cluster's folder.
func (c *Cluster) Kubeconfig(config *rest.Config) (string, error) {
	return WriteKubeconfig(c.Dir, config)
}

// Kubectl returns a runner of kubectl as the given client.
func (c *Cluster) Kubectl(config *rest.Config) (*Kubectl, error) {
	kubeconfig, err := c.Kubeconfig(config)
	return &Kubectl{Kubeconfig: kubeconfig}, err
}

// WriteKubeconfig writes a client's configuration to a file in a new folder under dir.
func WriteKubeconfig(dir string, config *rest.Config) (string, error) {
	dir, err := os.MkdirTemp(dir, "client-")
	if err != nil {
		return "", err
	}
	const name = "test"
	file := filepath.Join(dir, "kubeconfig")
	return file, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server:                   config.Host,
			TLSServerName:            config.ServerName,
			CertificateAuthority:     config.CAFile,
			CertificateAuthorityData: config.CAData,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			Token:                 config.BearerToken,
			ClientCertificate:     config.CertFile,
			ClientCertificateData: config.CertData,
			ClientKey:             config.KeyFile,
			ClientKeyData:         config.KeyData,
			Impersonate:           config.Impersonate.UserName,
			ImpersonateGroups:     config.Impersonate.Groups,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, file)
}

// Kubectl runs the kubectl that [Find] finds against any server. Its cache is beside the kubeconfig.
type Kubectl struct {
	Kubeconfig string
	// Env is added to the environment, for instance a PATH that holds a plugin.
	Env []string
}

// Run runs kubectl and returns its standard output. An error holds its standard error.
func (k *Kubectl) Run(ctx context.Context, args ...string) (string, error) {
	return k.RunWithInput(ctx, "", args...)
}

// RunWithInput is Run with text on standard input, as for "apply -f -".
func (k *Kubectl) RunWithInput(ctx context.Context, input string, args ...string) (string, error) {
	cmd, err := k.Command(ctx, args...)
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

// Command returns the command that Run would run, for a caller that reads its streams itself.
func (k *Kubectl) Command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	program, err := Find("kubectl")
	if err != nil {
		return nil, err
	}
	// Without a kubeconfig kubectl would dial a default address.
	if _, err := os.Stat(k.Kubeconfig); err != nil {
		return nil, fmt.Errorf("kubectl needs a kubeconfig: %w", err)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+k.Kubeconfig,
		"KUBECACHEDIR="+filepath.Join(filepath.Dir(k.Kubeconfig), "cache"),
		"KUBERC=off",
	)
	cmd.Env = append(cmd.Env, k.Env...)
	return cmd, nil
}
