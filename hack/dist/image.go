package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// image builds an image from scratch, with only the program and the licence.
func (r release) image(ctx context.Context, p platform) (oci.Image, error) {
	program, err := r.build(ctx, p)
	if err != nil {
		return nil, err
	}
	content := files{}
	content.add("berth", 0o755, program)
	var packed bytes.Buffer
	if err := errors.Join(content.copy(".", "LICENSE"), content.writeTarGz(&packed)); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil })
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &oci.ConfigFile{
		OS: p.os, Architecture: p.arch, RootFS: oci.RootFS{Type: "layers"},
		Config: oci.Config{
			Entrypoint: []string{"/berth"},
			User:       "65532:65532",
			Labels:     map[string]string{"org.opencontainers.image.licenses": "Apache-2.0", "org.opencontainers.image.version": r.version},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func (r release) tag(repository string) (name.Tag, error) {
	repo, err := name.NewRepository(repository)
	if err != nil {
		return name.Tag{}, fmt.Errorf("REPOSITORY must be like registry.example/berth, with no tag: %w", err)
	}
	return repo.Tag(r.version), nil
}

// writeImages writes a file for each platform, as docker load and kind load image-archive take it.
func (r release) writeImages(ctx context.Context, repository string) error {
	tag, err := r.tag(repository)
	if err != nil {
		return err
	}
	for _, p := range r.platforms {
		image, err := r.image(ctx, p)
		if err != nil {
			return err
		}
		var file bytes.Buffer
		if err := tarball.Write(tag, image, &file); err != nil {
			return err
		}
		if err := r.write(fmt.Sprintf("berth-%s-image-%s.tar", r.version, p.arch), file.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// push sends one image for all platforms, with the credentials of docker login or podman login.
func (r release) push(ctx context.Context, repository string) error {
	tag, err := r.tag(repository)
	if err != nil {
		return err
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, p := range r.platforms {
		image, err := r.image(ctx, p)
		if err != nil {
			return err
		}
		descriptor := oci.Descriptor{Platform: &oci.Platform{OS: p.os, Architecture: p.arch}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: descriptor})
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	digest, err := index.Digest()
	fmt.Printf("%s@%s\n", tag, digest)
	return err
}
