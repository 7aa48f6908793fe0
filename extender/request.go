package extender

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/kube/limits"
)

// The limits of a request.
const (
	// MaxBodySize, in bytes, leaves 50 kB for each of 5,000 whole nodes.
	MaxBodySize = 256 << 20

	// Decoded, JSON can take a hundred times its size, so its parts have limits too.
	maxObjectSize = 4 << 20 // the API server takes 3 MiB
	maxListLength = 100_000
	// maxNodeObjects is for the JSON objects in all the nodes that have to be decoded: 200 for each of 5,000.
	maxNodeObjects = 1_000_000
)

var (
	errListTooLong = errors.New("a list can have 100,000 items at most")
	errNotAList    = errors.New("it must be a list")
)

// A badRequest is the caller's fault.
type badRequest struct {
	status int
	text   string
}

func (b badRequest) Error() string { return b.text }

func malformed(format string, args ...any) error {
	return badRequest{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// lenient reads as the scheduler's own encoding/json does. Keys have changed case over the releases.
func lenient() json.Options {
	return json.JoinOptions(
		json.MatchCaseInsensitiveNames(true),
		jsontext.AllowDuplicateNames(true),
		jsontext.AllowInvalidUTF8(true),
		limits.Amounts(),
	)
}

func readBody(w http.ResponseWriter, r *http.Request, into *bytes.Buffer) error {
	err := error(&http.MaxBytesError{})
	into.Reset()
	if r.ContentLength <= MaxBodySize {
		err = readAll(http.MaxBytesReader(w, r.Body, MaxBodySize), r.ContentLength, into)
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return badRequest{http.StatusRequestEntityTooLarge, "the request is over 256 MiB; set nodeCacheCapable to send names in place of nodes"}
	}
	if err != nil {
		return malformed("cannot read the request: %v", err)
	}
	return nil
}

// readAll gives a large body all its room in one step. Doubling the buffer would take
// three times the body's size, whereas room that is never written to takes no memory.
func readAll(body io.Reader, length int64, into *bytes.Buffer) error {
	const large = 8 << 20
	if n, err := into.ReadFrom(io.LimitReader(body, large)); n < large {
		return err
	}
	if length < 0 { // unknown
		length = MaxBodySize
	}
	if room := int(length) + 2*bytes.MinRead; into.Cap() < room {
		*into = *bytes.NewBuffer(append(make([]byte, 0, room), into.Bytes()...))
	}
	_, err := into.ReadFrom(body)
	return err
}

// dryRunHeader marks a request about a pod that will not be bound.
const dryRunHeader = "Berth-Dry-Run"

type request struct {
	body     []byte // good until the reply is written
	decoding json.Options
	dryRun   bool
}

// decode keeps no part of the body.
func decode[Body any](r request, into *Body) error {
	if err := json.Unmarshal(r.body, into, r.decoding); err != nil {
		return malformed("the request is not the whole JSON of this verb: %.500v", err)
	}
	return nil
}

// readObject returns the text of an API object, which is good until the decoder's next use.
func readObject(dec *jsontext.Decoder) (jsontext.Value, error) {
	text, err := dec.ReadValue()
	if len(text) > maxObjectSize {
		return nil, errors.New("an object can be 4 MiB at most")
	}
	return text, err
}

// A wirePod is the pod that a request is about.
type wirePod struct{ pod *v1.Pod }

func (p *wirePod) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, err := readObject(dec)
	if err != nil {
		return err
	}
	if err := limits.Check(text); err != nil {
		return err
	}
	return json.Unmarshal(text, &p.pod, dec.Options())
}

func (p wirePod) get() (*v1.Pod, error) {
	if p.pod == nil || p.pod.Name == "" {
		return nil, malformed(`the request has no pod; give "Pod" an object with a metadata.name`)
	}
	p.pod.Namespace = cmp.Or(p.pod.Namespace, metav1.NamespaceDefault)
	return p.pod, nil
}

// A list is a JSON array of bounded length. It is nil only if it was null or left out.
type list[Item any] []Item

func (l *list[Item]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	token, err := dec.ReadToken()
	switch {
	case err != nil || token.Kind() == 'n':
		return err
	case token.Kind() != '[':
		return errNotAList
	}
	*l = list[Item]{}
	for dec.PeekKind() != ']' {
		if len(*l) == maxListLength {
			return errListTooLong
		}
		*l = append(*l, *new(Item))
		if err := json.UnmarshalDecode(dec, &(*l)[len(*l)-1]); err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}
