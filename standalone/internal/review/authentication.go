package review

import (
	"context"
	"fmt"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/standalone/internal/serviceaccount"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

// AuthenticationGroup returns authentication.k8s.io, which tells users who they are, and whose a token is.
func AuthenticationGroup(users authenticator.Request) store.Group {
	return store.Group{Version: authenticationv1.SchemeGroupVersion, Resources: []store.Declaration{
		review[*authenticationv1.SelfSubjectReview]{"selfsubjectreviews", &authenticationv1.SelfSubjectReview{}, whoami},
		review[*authenticationv1.TokenReview]{"tokenreviews", &authenticationv1.TokenReview{}, identity{users}.ofToken},
	}}
}

func whoami(_ context.Context, u user.Info, r *authenticationv1.SelfSubjectReview) error {
	r.ObjectMeta, r.Status.UserInfo = metav1.ObjectMeta{CreationTimestamp: metav1.Now()}, describe(u)
	return nil
}

type identity struct{ users authenticator.Request }

func (i identity) ofToken(ctx context.Context, _ user.Info, r *authenticationv1.TokenReview) error {
	if r.Spec.Token == "" {
		return apierrors.NewBadRequest("the review needs spec.token")
	}
	wanted := orServer(r.Spec.Audiences)
	req, err := http.NewRequestWithContext(authenticator.WithAudiences(ctx, wanted), http.MethodGet, "/", http.NoBody)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+r.Spec.Token)

	r.Status = authenticationv1.TokenReviewStatus{}
	response, ok, err := i.users.AuthenticateRequest(req)
	switch {
	case err != nil:
		r.Status.Error = err.Error()
	case !ok:
	case len(wanted.Intersect(orServer(response.Audiences))) == 0:
		r.Status.Error = fmt.Sprintf("the token is not for the audiences %q", wanted)
	default:
		r.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: describe(response.User), Audiences: wanted.Intersect(orServer(response.Audiences))}
	}
	return nil
}

// orServer takes a review or a token without audiences to be for this server.
func orServer(audiences []string) authenticator.Audiences {
	if len(audiences) == 0 {
		return authenticator.Audiences{serviceaccount.Audience}
	}
	return audiences
}

func describe(u user.Info) authenticationv1.UserInfo {
	info := authenticationv1.UserInfo{Username: u.GetName(), UID: u.GetUID(), Groups: u.GetGroups(), Extra: map[string]authenticationv1.ExtraValue{}}
	for key, values := range u.GetExtra() {
		info.Extra[key] = values
	}
	return info
}
