//! Real QUIC on loopback: who is let in, and which frames are refused.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use wasmill_model::{Epoch, NodeId, Secret};
use wasmill_net::{Authority, Connection, Endpoint, Error, Frame, Name, PROTOCOL_VERSION};

const NODE: Name = Name::Node(NodeId(1));

fn endpoint(trusted: &Authority, certified: Option<(&Authority, Name)>) -> Endpoint {
    let socket = wasmill_net::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = Endpoint::new(socket, &trusted.certificate, Secret::random()).unwrap();
    if let Some((issuer, name)) = certified {
        let identity = issuer.identity(vec![name.to_string()], Duration::from_secs(60)).unwrap();
        endpoint
            .identify(&wasmill_net::Identity { authority: trusted.certificate.clone(), ..identity }, false)
            .unwrap();
    }
    endpoint
}

/// Answers each request with whether it came from the coordinator. It takes payloads of up to 1,000 bytes.
fn serve(grid: &Authority) -> String {
    let server = Arc::new(endpoint(grid, Some((grid, NODE))));
    let address = server.address().unwrap().to_string();
    tokio::spawn(async move {
        while let Some(incoming) = server.accept().await {
            tokio::spawn(async move {
                let Ok(connection) = incoming.await else { return };
                while let Ok(stream) = connection.accept_bi().await {
                    if let Ok((request, back)) = wasmill_net::receive::<u8>(stream, 10, 1000).await {
                        let message = wasmill_net::is_from(&connection, Name::Coordinator);
                        back.send(Frame { epoch: request.epoch, message, payload: request.payload }).await;
                    }
                }
            });
        }
    });
    address
}

async fn call(connection: &Connection, payload: usize) -> Result<Frame<bool>, Error> {
    wasmill_net::call(
        connection,
        Frame { epoch: Epoch(7), message: 1_u8, payload: Bytes::from(vec![1; payload]) },
        1000,
    )
    .await
}

#[tokio::test]
async fn both_sides_must_prove_who_they_are() {
    let (grid, other) = (Authority::generate().unwrap(), Authority::generate().unwrap());
    let address = serve(&grid);
    let attempt =
        async |client: Endpoint, name| call(&client.connect(&address, name).await?, 0).await.map(|it| it.message);
    assert!(attempt(endpoint(&grid, Some((&grid, Name::Coordinator))), NODE).await.unwrap());
    assert!(!attempt(endpoint(&grid, Some((&grid, Name::Node(NodeId(2))))), NODE).await.unwrap());
    for (client, name) in [
        (endpoint(&grid, None), NODE),
        (endpoint(&grid, Some((&other, Name::Coordinator))), NODE),
        (endpoint(&other, Some((&grid, Name::Coordinator))), NODE),
        (endpoint(&grid, Some((&grid, NODE))), Name::Coordinator),
    ] {
        assert!(matches!(attempt(client, name).await, Err(Error::Untrusted(_))));
    }
}

#[tokio::test]
async fn frames_that_are_too_large_or_of_another_version_are_refused_at_their_header() {
    let grid = Authority::generate().unwrap();
    let connection = endpoint(&grid, Some((&grid, NODE))).connect(&serve(&grid), NODE).await.unwrap();
    assert!(matches!(call(&connection, 1001).await, Err(Error::Oversized)));
    assert!(matches!(call(&connection, 50 << 20).await, Err(Error::Oversized)));
    let refusal = async |version: u16, message_len: u32| {
        let (mut send, mut recv) = connection.open_bi().await.unwrap();
        send.write_all(&[&version.to_be_bytes()[..], &[0; 8], &message_len.to_be_bytes(), &[0; 4]].concat())
            .await
            .unwrap();
        recv.received_reset().await.unwrap().unwrap().into_inner()
    };
    assert_eq!(refusal(PROTOCOL_VERSION, u32::MAX).await, 1);
    assert_eq!(refusal(PROTOCOL_VERSION + 1, 1).await, 65_536 + u64::from(PROTOCOL_VERSION));
    let answer = call(&connection, 1000).await.unwrap();
    assert_eq!((answer.epoch, answer.payload.len()), (Epoch(7), 1000));
}
