package push

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	webhookrequest "k8s.io/apiserver/pkg/admission/plugin/webhook/request"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	kjson "sigs.k8s.io/json"

	"github.com/vestibule/vestibule/internal/gate/review"
)

func newClients() (webhook.ClientManager, error) {
	clients, err := webhook.NewClientManager([]schema.GroupVersion{admissionv1.SchemeGroupVersion}, admissionv1.AddToScheme)
	if err != nil {
		return clients, err
	}
	// Upstream's would end a call after 30 seconds.
	anonymous := func() (*rest.Config, error) {
		// Upstream speaks HTTP/2 only to a webhook on loopback, where a call then takes longer.
		return &rest.Config{UserAgent: "vestibule", TLSClientConfig: rest.TLSClientConfig{NextProtos: []string{"http/1.1"}}}, nil
	}
	clients.SetAuthenticationInfoResolver(&webhook.AuthenticationInfoResolverDelegator{
		ClientConfigForFunc:        func(string) (*rest.Config, error) { return anonymous() },
		ClientConfigForServiceFunc: func(string, string, int) (*rest.Config, error) { return anonymous() },
	})
	clients.SetServiceResolver(webhook.NewDefaultServiceResolver())
	return clients, nil
}

// webhook returns the call of an admission webhook. Its errors are shown to the object's readers, so they leave out its address.
func (p *Pusher) webhook(name string, config *admissionregistrationv1.WebhookClientConfig) Func {
	target := webhook.ClientConfig{Name: name, URL: ptr.Deref(config.URL, ""), CABundle: config.CABundle}
	if s := config.Service; s != nil {
		target.Service = &webhook.ClientConfigService{Name: s.Name, Namespace: s.Namespace, Path: ptr.Deref(s.Path, ""), Port: ptr.Deref(s.Port, 443)}
	}
	return func(ctx context.Context, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
		client, err := p.clients.HookClient(target)
		if err != nil {
			return nil, fmt.Errorf("its webhook cannot be called: %w", err)
		}
		body, err := client.Post().MaxRetries(0).Body(&admissionv1.AdmissionReview{Request: request}).Stream(ctx)
		var data []byte
		if err == nil {
			defer body.Close()
			data, err = io.ReadAll(http.MaxBytesReader(nil, body, review.MaxBytes))
		}
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok { // Its body may quote the object.
			return nil, fmt.Errorf("its webhook answered with HTTP status %d", status.ErrStatus.Code)
		} else if failure, ok := errors.AsType[*url.Error](err); ok {
			return nil, fmt.Errorf("its webhook cannot be reached: %w", failure.Err)
		}

		reply := &admissionv1.AdmissionReview{}
		if err == nil {
			err = kjson.UnmarshalCaseSensitivePreserveInts(data, reply)
		}
		if err == nil {
			_, err = webhookrequest.VerifyAdmissionResponse(request.UID, true, reply)
		}
		if err != nil {
			return nil, fmt.Errorf("its webhook did not answer with an AdmissionReview: %w", err)
		}
		return reply.Response, nil
	}
}
